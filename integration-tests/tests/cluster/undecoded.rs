//! Answers that come from statistics, codes or compressed text must be those of the plain rows.

use crate::{
    harness::{LARGE, PLAIN, Ranked, evaluate},
    top_k::failures,
};

/// Enough text for compression, runs of one visitor, and columns that nearly always hold one value.
const ROWS: &str = "SELECT value AS id, value / 3 * 7919 % 2003 AS visitor, \
    CASE WHEN value % 17 = 3 THEN value % 5 ELSE 0 END AS rare, \
    CASE WHEN value % 11 <> 4 THEN value * 31 % 999 - 400 END AS amount, \
    CASE WHEN value % 19 > 0 THEN to_timestamp_seconds((value - 9000) * 600) END AS moment, \
    CASE WHEN value % 13 = 1 THEN 'größe ' || (value % 700) ELSE '' END AS phrase, \
    CASE WHEN value % 97 = 5 THEN NULL WHEN value % 89 = 7 THEN 'no link' ELSE \
    'http://' || CASE WHEN value % 4 = 0 THEN 'www.' ELSE '' END || 'site' || (value % 41) \
    || '.example/' || md5(CAST(value % 5000 AS TEXT)) || '?q=' \
    || CASE value % 301 WHEN 0 THEN 'Needle' WHEN 1 THEN 'nœud' ELSE 'hay' END END AS link \
    FROM range(24000)";

fn query(body: &str, order: &[(usize, &'static str)], limit: Option<usize>) -> Ranked {
    Ranked { body: format!("SELECT {body}"), order: order.to_vec(), limit, offset: 0 }
}

#[tokio::test]
async fn shortcuts_past_decoding_change_no_answer() {
    let whole = [
        "count(*), count(amount), min(amount), max(id) FROM t",
        "sum(amount), avg(amount), count(amount), sum(rare), count(link) FROM t",
        "sum(amount), count(*) FROM t WHERE id >= 1500",
        "rare, count(*), sum(amount) FROM t WHERE rare <> 0 GROUP BY rare",
        "count(*) FROM t WHERE rare IN (0, 4) AND phrase <> ''",
        "count(DISTINCT visitor), count(DISTINCT phrase), min(link) FROM t",
        "rare, count(DISTINCT visitor), count(DISTINCT amount) FROM t GROUP BY rare",
        "DISTINCT rare, amount FROM t",
        "min(link), max(link), max(phrase) FILTER (WHERE rare = 0), count(link) FILTER (WHERE id > 7) FROM t",
        "date_part('dow', moment) d, date_trunc('month', moment) m, count(link) FROM t GROUP BY d, m",
        "CAST(moment - INTERVAL '1 day 3 hours' AS DATE) d, sum(id) FROM t GROUP BY d",
        "id FROM t WHERE link LIKE '%Needle%'",
        "id FROM t WHERE link LIKE '%œ%' OR link ILIKE '%nEEDLE'",
        "count(*) FROM t WHERE link NOT LIKE '%a1%'",
        "id FROM t WHERE rare = 2 AND link LIKE '%site1%ha_'",
        "rare, sum(octet_length(link)), max(octet_length(phrase)) FROM t GROUP BY rare",
        r"regexp_replace(link, '^https?://(?:www\.)?([^/]+)/.*$', '\1') h, count(*) FROM t GROUP BY h",
    ];
    let mut queries = whole.map(|body| query(body, &[], None)).to_vec();
    let choice = "count(*), CASE WHEN rare = 0 THEN link WHEN id > 9 THEN phrase ELSE '' END k";
    queries.extend([
        query(&format!("{choice} FROM t GROUP BY k"), &[(0, "DESC")], Some(30)),
        query("visitor, link, count(*) FROM t GROUP BY visitor, link", &[], Some(10)),
        query("phrase, id FROM t WHERE phrase <> ''", &[(0, "ASC")], Some(10)),
        query("link, id FROM t", &[(0, "DESC NULLS FIRST"), (1, "ASC")], Some(300)),
        query("amount, id FROM t WHERE link LIKE '%Needle%'", &[(0, "DESC NULLS LAST")], Some(5)),
    ]);
    let found = failures("", &evaluate(ROWS).await, &queries, &[PLAIN, LARGE]).await;
    assert!(found.is_empty(), "{}", found.join("\n\n"));
}
