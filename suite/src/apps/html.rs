//! What a widget's HTML shows without being run. What its scripts load shows only in a browser.

use std::sync::LazyLock;

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use regex::Regex;

/// Something that a browser fetches for the page.
#[derive(Debug, PartialEq)]
pub struct Load {
    /// The address, as written.
    pub address: String,
    /// The member of `csp` that must name it.
    pub list: &'static str,
}

fn tokens(html: &str) -> impl Iterator<Item = Token> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(html.trim_start_matches('\u{feff}'), emitter).flatten()
}

/// Whether the document starts with the doctype of HTML.
pub fn has_doctype(html: &str) -> bool {
    let is_content = |token: &Token| match token {
        Token::String(text) => !text.trim_ascii().is_empty(),
        other => matches!(other, Token::Doctype(_) | Token::StartTag(_) | Token::EndTag(_)),
    };
    matches!(tokens(html).find(is_content), Some(Token::Doctype(doctype)) if doctype.name.as_slice() == b"html")
}

/// What the page's tags and style sheets fetch, in order.
pub fn loads(html: &str) -> Vec<Load> {
    let (mut found, mut sheet) = (Vec::new(), None::<Vec<u8>>);
    for token in tokens(html) {
        match token {
            Token::StartTag(tag) => {
                found.extend(load_of(&tag));
                found.extend(attribute(&tag, "style").iter().flat_map(|style| loads_in_css(style)));
                sheet = (tag.name.as_slice() == b"style").then(Vec::new);
            }
            Token::String(text) => sheet.iter_mut().for_each(|sheet| sheet.extend_from_slice(&text)),
            Token::EndTag(_) => {
                found.extend(sheet.take().iter().flat_map(|sheet| loads_in_css(&String::from_utf8_lossy(sheet))));
            }
            _ => {}
        }
    }
    found.retain(|load| !load.address.is_empty() && !load.address.starts_with('#'));
    found
}

fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value).trim().to_owned())
}

fn load_of(tag: &StartTag<()>) -> Option<Load> {
    let is_fetched = |relation: &str| matches!(relation, "stylesheet" | "modulepreload");
    let (name, list) = match tag.name.as_slice() {
        b"script" | b"img" | b"audio" | b"video" | b"source" => ("src", "resourceDomains"),
        b"link" if attribute(tag, "rel")?.to_lowercase().split_whitespace().any(is_fetched) => {
            ("href", "resourceDomains")
        }
        b"iframe" => ("src", "frameDomains"),
        b"base" => ("href", "baseUriDomains"),
        _ => return None,
    };
    Some(Load { address: attribute(tag, name)?, list })
}

fn loads_in_css(css: &str) -> Vec<Load> {
    // Comments and other strings are matched only to be passed over.
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?s)/\*.*?\*/|@namespace[^;]*|(?:url\(|@import)\s*(?:"([^"]*)"|'([^']*)')|url\(\s*([^)\s]*)|"[^"]*"|'[^']*'"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let addresses = ADDRESS.captures_iter(css).filter_map(|groups| groups.iter().skip(1).flatten().next());
    addresses.map(|address| Load { address: address.as_str().to_owned(), list: "resourceDomains" }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_browser_fetches_is_a_load() {
        let html = r#"<!-- <img src="comment"> --><SCRIPT SRC=one></SCRIPT><script>x = '<img src="script">'</script>
            <a href="link"></a><link rel=preconnect href=hint><link rel="Stylesheet" href=" two "><img src="">
            <style>/* url(comment) */ @import 'three'; a { b: url( four ); c: url(#id); content: "url(text)" }</style>
            <noscript><img src="unused"></noscript><p style='b: url("five")'>url(prose)</p><iframe src=six></iframe>"#;
        let addresses: Vec<_> = loads(html).into_iter().map(|load| load.address).collect();
        assert_eq!(addresses, ["one", "two", "three", "four", "five", "six"]);
    }

    #[test]
    fn the_doctype_may_follow_a_bom_blanks_and_comments() {
        assert!(has_doctype("\u{feff}\r\n<!-- built --> <!DocType HTML><p>"));
        assert!(!has_doctype("<div></div><!doctype html>") && !has_doctype("{}"));
    }
}
