//! The console's files, which are part of the program. They hold no data, so they need no token.

use std::sync::Arc;

use axum::{Router, http::header::CONTENT_TYPE, routing::get};

use super::Front;

const PAGE: &str = include_str!("../../../console/index.html");

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$((concat!("/console/", $name), include_str!(concat!("../../../console/", $name)))),*]
    };
}

type Files = &'static [(&'static str, &'static str)];

const IMAGES: Files = files!["logo.svg"];
const STYLES: Files =
    files!["theme.css", "layout.css", "editor.css", "results.css", "chart.css", "profile.css"];
const SCRIPTS: Files = files![
    "api.js",
    "chart.js",
    "cluster.js",
    "dom.js",
    "editor.js",
    "examples.js",
    "format.js",
    "grid.js",
    "main.js",
    "profile.js",
    "query.js",
    "series.js",
    "sql.js",
    "tables.js",
];

pub fn router() -> Router<Arc<Front>> {
    let kinds: [(&str, Files); 4] = [
        ("text/html; charset=utf-8", &[("/", PAGE)]),
        ("image/svg+xml", IMAGES),
        ("text/css; charset=utf-8", STYLES),
        ("text/javascript; charset=utf-8", SCRIPTS),
    ];
    let mut router = Router::new();
    for (media_type, files) in kinds {
        for &(path, text) in files {
            router = router.route(path, get(([(CONTENT_TYPE, media_type)], text)));
        }
    }
    router
}
