import statistics


def print_table(rows):
    """Each row maps the same headings to its cells."""
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def format_median_and_max(values):
    return f"{statistics.median(values):.2f} / {max(values):.2f}" if values else ""
