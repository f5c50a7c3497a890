//! The tokens file. Each line is blank, a `#` comment, or
//!
//! ```text
//! NAME SECRET read|write [tables=A,B] [share=N%]
//! ```
//!
//! A fault is reported by line number and never quoted, since any word may be a misplaced secret.

use std::sync::Arc;

use tamis_common::{catalog::table_name, rpc::Secret};

use crate::api::caller::{Grant, WHOLE_PERCENT};

#[derive(Debug)]
pub(super) struct Token {
    pub secret: Secret,
    pub grant: Arc<Grant>,
}

pub(super) fn parse(text: &str) -> Result<Vec<Token>, String> {
    let mut tokens = Vec::<Token>::new();
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let token = parse_line(line).map_err(|fault| format!("line {number}: {fault}"))?;
        if tokens.iter().any(|earlier| earlier.secret == token.secret) {
            return Err(format!("line {number}: an earlier line has the same secret"));
        }
        tokens.push(token);
    }
    Ok(tokens)
}

fn parse_line(line: &str) -> Result<Token, String> {
    const USAGE: &str = "expected NAME SECRET read|write [tables=A,B] [share=N%]";
    let words: Vec<_> = line.split_whitespace().collect();
    let [name, secret, access @ ("read" | "write"), options @ ..] = &words[..] else {
        return Err(USAGE.into());
    };
    let secret = Secret::new(secret).map_err(|error| error.to_string())?;
    let (mut tables, mut share_percent) = (None, None);
    for option in options {
        match option.split_once('=') {
            Some(("tables", names)) if tables.is_none() => {
                let names = names.split(',').map(table_name).collect::<Result<_, _>>();
                tables = Some(names.map_err(|_| "tables= takes table names, joined by commas")?);
            }
            Some(("share", share)) if share_percent.is_none() => {
                let percent = share.strip_suffix('%').and_then(|digits| digits.parse().ok());
                let percent = percent.filter(|percent| (1..=WHOLE_PERCENT).contains(percent));
                share_percent = Some(percent.ok_or("share= takes 1% to 100%")?);
            }
            _ => return Err(USAGE.into()),
        }
    }
    let (name, may_write) = ((*name).to_owned(), *access == "write");
    let share_percent = share_percent.unwrap_or(WHOLE_PERCENT);
    Ok(Token { secret, grant: Arc::new(Grant { name, may_write, tables, share_percent }) })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "s3cr3t-s3cr3t-s3cr3t";

    #[test]
    fn a_line_gives_a_grant() {
        let text =
            format!("# all\n\nops {SECRET} write\r\n web x{SECRET} read share=5% tables=A,b");
        let tokens = parse(&text).unwrap();
        assert_eq!(*tokens[0].grant, Grant::unlimited("ops"));
        let tables = Some(vec!["a".into(), "b".into()]);
        let web = Grant { name: "web".into(), may_write: false, tables, share_percent: 5 };
        assert_eq!(*tokens[1].grant, web);
    }

    #[test]
    fn a_fault_names_its_line_and_no_secret() {
        let faulty = [
            "a S",
            "S a read",
            "a read S",
            "a S admin",
            "a S read S",
            "a S read table=t",
            "a S read tables=",
            "a S read tables=S",
            "a S read tables=t tables=u",
            "a S read share=0%",
            "a S read share=50",
            "a 0123456789abcdef read",
        ];
        for line in faulty {
            let text = format!("ok 0123456789abcdef read\n{}", line.replace('S', SECRET));
            let fault = parse(&text).unwrap_err();
            assert!(fault.starts_with("line 2: ") && !fault.contains(SECRET), "{line}: {fault}");
        }
    }
}
