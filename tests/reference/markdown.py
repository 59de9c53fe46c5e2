"""The little Markdown that the generator writes."""


def table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    cells = ([str(cell).replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def code(words):
    return ", ".join(f"`{word}`" for word in words)
