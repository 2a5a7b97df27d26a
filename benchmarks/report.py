"""Markdown tables, printed a row at a time."""


def heading(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def ratio(value, floor):
    return f"{value:.1f}×" + ("" if value >= floor else " (short)")
