"""The variance table as HTML, for notebooks and reports."""

from eigenstream.model.fitted import FittedModel, variance_table

_MOST_ROWS = 30
_HEAD = "<tr><th>Component</th><th>Variance</th><th>Share</th><th>Cumulative</th></tr>"


def variance_html(model: FittedModel) -> str:
    rows = [
        f"<tr><td>PC{number}</td><td>{variance:.5g}</td>"
        f"<td>{share:.2%}</td><td>{so_far:.2%}</td></tr>"
        for number, (variance, share, so_far) in enumerate(variance_table(model).values.tolist(), 1)
    ]
    if len(rows) > _MOST_ROWS:
        rows[_MOST_ROWS - 1 : -1] = ['<tr><td colspan="4">…</td></tr>']
    return f"<table><thead>{_HEAD}</thead><tbody>{''.join(rows)}</tbody></table>"
