package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"strings"
	"text/tabwriter"
)

// A record is something that a server described. It prints as it came, with any
// fields that this program is too old to know.
type record interface{ JSON() []byte }

func printRecord(r record) error { return printJSON(json.RawMessage(r.JSON())) }

// printItems prints a list as JSON.
func printItems[T any](items []T) error {
	return printJSON(map[string]any{"items": append([]T{}, items...)})
}

func printRecords[T record](records []T) error {
	items := make([]json.RawMessage, len(records))
	for i, r := range records {
		items[i] = r.JSON()
	}
	return printItems(items)
}

// printList prints every page of a list, or nothing.
func printList[T record](pages iter.Seq2[T, error], asJSON bool, header string, row func(T) []string) error {
	records, err := collect(pages)
	switch {
	case err != nil:
		return err
	case asJSON:
		return printRecords(records)
	}
	return printTable(records, header, row)
}

func collect[T any](pages iter.Seq2[T, error]) (items []T, _ error) {
	for item, err := range pages {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// printTable prints a row for each item, under a header whose columns tabs divide.
func printTable[T any](items []T, header string, row func(T) []string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, header)
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			cells[i] = printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}
