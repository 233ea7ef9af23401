"""Takes more memory than it needs: 64 MiB at a time, up to 1 GiB."""

import time

hoard: list[bytes] = []
for step in range(1, 17):
    hoard.append(b"x" * (64 << 20))
    print(f"holding {step * 64} MiB", flush=True)
    time.sleep(0.1)
