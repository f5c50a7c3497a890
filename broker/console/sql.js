// As much of SQL as it takes to colour it and to write names into it.

const KEYWORDS = new Set(
  `all analyze and any array as asc between by case cast columns cross cube current_date current_time
  current_timestamp current_user describe desc distinct else end except exists explain extract false fetch
  filter first following from full group having ilike in inner intersect interval into is join kill last
  lateral left like limit natural not null nulls offset on or order outer over partition preceding qualify
  queries range right rollup rows select servers session_user show similar table tables then top true
  unbounded union user using values when where window with within`.split(/\s+/),
);

const TOKEN = new RegExp(
  [
    /(?<comment>--.*|\/\*[^]*?(?:\*\/|$))/,
    /(?<string>'[^']*'?)/,
    /(?<number>\$\d+|\d+\.?\d*(?:e[+-]?\d+)?)/,
    /(?<word>[\p{L}_][\p{L}\d_]*)/u,
    /"[^"]*"?|\s+|[^]/,
  ]
    .map((part) => part.source)
    .join("|"),
  "giu",
);

/** Yields `[text, kind]` pairs that add up to `sql`. Plain text has no kind. */
export function* tokens(sql) {
  for (const { 0: text, index, groups } of sql.matchAll(TOKEN)) {
    if (!groups.word) yield [text, Object.keys(groups).find((kind) => groups[kind])];
    else if (KEYWORDS.has(text.toLowerCase())) yield [text, "keyword"];
    else yield [text, sql[index + text.length] === "(" ? "function" : undefined];
  }
}

export function quoteName(name) {
  return /^[a-z_][a-z\d_]*$/.test(name) && !KEYWORDS.has(name)
    ? name
    : `"${name.replaceAll('"', '""')}"`;
}

export const isNumber = ({ type }) =>
  /^(\w*INT|INTEGER|REAL|DOUBLE|DECIMAL\(.*\))( UNSIGNED)?$/.test(type);

export const isTime = ({ type }) => /^(DATE|TIMESTAMP|TIMESTAMPTZ)$/.test(type);

/** A number that it makes sense to add up or plot, which an id is not. */
export const isMeasure = (column) =>
  isNumber(column) && !/(^|_)id$|[a-z]I[Dd]$|^ID$/.test(column.name);
