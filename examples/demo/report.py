"""Totals sales.csv by region, prints the totals and writes them to report.md."""

import csv
from collections import defaultdict
from decimal import Decimal
from pathlib import Path


def revenue_by_region(path: Path) -> dict[str, Decimal]:
    totals: dict[str, Decimal] = defaultdict(Decimal)
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            totals[row["region"]] += int(row["units"]) * Decimal(row["unit_price"])
    return totals


def main() -> None:
    lines = ["| Region | Revenue |", "|---|--:|"]
    for region, revenue in sorted(revenue_by_region(Path("sales.csv")).items()):
        print(f"{region:6} {revenue:>9,}")
        lines.append(f"| {region} | {revenue:,} |")
    Path("report.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
