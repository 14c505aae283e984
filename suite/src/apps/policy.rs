//! The Content Security Policy that a host builds from a widget's `csp`.

use std::sync::LazyLock;

use regex::Regex;
use reqwest::Url;
use serde_json::Value;

use super::Widget;
use crate::protocol::json;

/// The members of `csp`.
pub const LISTS: [&str; 4] = ["connectDomains", "resourceDomains", "frameDomains", "baseUriDomains"];

/// An entry of a `csp` list that a browser reads as one host.
pub struct Origin<'a> {
    pub scheme: Option<&'a str>,
    host: &'a str,
    port: Option<&'a str>,
    path: &'a str,
}

impl<'a> Origin<'a> {
    pub fn parse(entry: &'a str) -> Option<Self> {
        static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"^(?:([A-Za-z]+)://)?((?:\*\.)?[A-Za-z0-9.-]+)(?::([0-9]+|\*))?(/[!-~&&[^;,']]*)?$";
            Regex::new(pattern).expect("the pattern is valid")
        });
        let parts = SOURCE.captures(entry)?;
        let part = |index| parts.get(index).map(|part| part.as_str());
        Some(Self { scheme: part(1), host: part(2)?, port: part(3), path: part(4).unwrap_or("/") })
    }

    fn admits(&self, url: &Url) -> bool {
        let scheme = self.scheme.unwrap_or("https").to_lowercase();
        let (host, wanted) = (url.host_str().unwrap_or_default(), self.host.to_lowercase());
        let port = url.port_or_known_default().map(|port| port.to_string());
        (url.scheme() == scheme || url.scheme().strip_suffix('s') == Some(&scheme))
            && wanted.strip_prefix('*').map_or(host == wanted, |suffix| host.ends_with(suffix))
            && self.port.map_or(url.port().is_none(), |wanted| wanted == "*" || Some(wanted) == port.as_deref())
            && if self.path.ends_with('/') { url.path().starts_with(self.path) } else { url.path() == self.path }
    }
}

impl Widget {
    fn entries(&self, list: &str) -> impl Iterator<Item = &str> {
        json::elements(&self.ui["csp"][list]).iter().filter_map(Value::as_str)
    }

    /// Whether the `csp` member `list` lets the widget reach `url`.
    pub fn declares(&self, list: &str, url: &Url) -> bool {
        self.entries(list).filter_map(Origin::parse).any(|origin| origin.admits(url))
    }

    /// The policy. An entry that is no host is left out, so that it cannot add directives or keywords.
    pub fn policy(&self) -> String {
        let sources = |list, otherwise: &str| {
            let hosts: Vec<_> = self.entries(list).filter(|entry| Origin::parse(entry).is_some()).collect();
            if hosts.is_empty() { otherwise.to_owned() } else { hosts.join(" ") }
        };
        let assets = sources("resourceDomains", "");
        let (fonts, connections) = if self.ui["csp"].is_object() {
            (format!("'self' {assets}"), format!("'self' {}", sources("connectDomains", "")))
        } else {
            ("'none'".to_owned(), "'none'".to_owned())
        };
        format!(
            "default-src 'none'; script-src 'self' 'unsafe-inline' {assets}; style-src 'self' 'unsafe-inline' {assets}; \
             img-src 'self' data: {assets}; media-src 'self' data: {assets}; font-src {fonts}; \
             connect-src {connections}; frame-src {}; base-uri {}; object-src 'none'",
            sources("frameDomains", "'none'"),
            sources("baseUriDomains", "'self'"),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn declaring(entry: &str) -> Widget {
        Widget { html: String::new(), ui: json!({"csp": {"resourceDomains": [entry]}}) }
    }

    #[test]
    fn an_entry_admits_what_it_would_in_a_browser() {
        let cases = [
            ("https://a.example", "https://a.example/x.js", true),
            ("https://A.example/", "https://a.example:443/x.js", true),
            ("http://a.example", "https://a.example/x.js", true),
            ("https://a.example", "http://a.example/x.js", false),
            ("https://a.example", "https://a.example:8443/x.js", false),
            ("http://localhost:*", "http://localhost:5173/x.js", true),
            ("https://*.a.example", "https://b.c.a.example/x.js", true),
            ("https://*.a.example", "https://a.example/x.js", false),
            ("https://a.example/npm/", "https://a.example/npm/x.js", true),
            ("https://a.example/npm", "https://a.example/npm/x.js", false),
        ];
        for (entry, url, is_admitted) in cases {
            assert_eq!(
                declaring(entry).declares("resourceDomains", &url.parse().unwrap()),
                is_admitted,
                "{entry} {url}"
            );
        }
    }

    #[test]
    fn an_entry_cannot_loosen_the_policy() {
        for entry in ["'unsafe-eval'", "*", "https:", "https://a.example; connect-src *", "https://a.example/\r\nX: y"]
        {
            assert_eq!(declaring(entry).policy(), declaring("").policy(), "{entry}");
        }
    }
}
