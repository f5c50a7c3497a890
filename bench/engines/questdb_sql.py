"""Rewrites standard SQL into QuestDB's dialect, by rules that know no particular query."""

import re

from sqlglot import exp

from bench.dialect import QueryFile, parse

FUNCTIONS = {"octet_length": "length_bytes"}


def translate(sql: str) -> str:
    """Respell functions, and the outermost HAVING and OFFSET, which QuestDB lacks."""
    query = parse(sql).transform(_respell)
    limit, offset = (query.args.pop(part, None) for part in ("limit", "offset"))
    if isinstance(query, exp.Select) and query.args.get("having"):
        query = _having_as_where(query)
    text = query.sql(QueryFile)
    if offset:
        first = offset.expression.sql()
        last = f"{first} + {limit.expression.sql()}" if limit else str(2**63 - 1)
        return f"{text} LIMIT {first}, {last}"
    return f"{text} {limit.sql(QueryFile)}" if limit else text


def _respell(node: exp.Expr) -> exp.Expr:
    match node:
        case exp.Anonymous() if node.name.lower() in FUNCTIONS:
            node.set("this", FUNCTIONS[node.name.lower()])
        case exp.DateTrunc() | exp.TimestampTrunc():
            unit = exp.Literal.string(node.text("unit").lower())
            return exp.Anonymous(this="date_trunc", expressions=[unit, node.this])
        case exp.RegexpReplace() if node.args["replacement"].is_string:
            java_style = re.sub(r"\\(\d)", r"$\1", node.args["replacement"].name)
            node.set("replacement", exp.Literal.string(java_style))
    return node


def _having_as_where(query: exp.Select) -> exp.Select:
    """Move HAVING and ORDER BY to an outer query, which reads their aggregates as columns."""
    having, order = query.args.pop("having"), query.args.pop("order", None)
    columns = [
        column if isinstance(column, exp.Alias | exp.Column) else column.as_(f"column_{i}")
        for i, column in enumerate(query.selects)
    ]
    outputs = [exp.column(column.alias_or_name) for column in columns]
    names = {column.unalias(): column.alias_or_name for column in columns}

    def as_column(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.AggFunc) and node not in names:
            names[node.copy()] = f"column_{len(columns)}"
            columns.append(node.as_(names[node]))
        return exp.column(names[node]) if node in names else node

    outer = exp.select(*outputs).where(having.this.transform(as_column))
    if order:
        outer.set("order", order.transform(as_column))
    query.set("expressions", columns)
    return outer.from_(query.subquery())
