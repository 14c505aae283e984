//! Turns what is seen of one tool after another into one finding for each tool and rule.

use std::collections::{BTreeMap, HashMap};

use crate::{
    driver::Exchange,
    protocol::json,
    rules::{
        Finding,
        hosts::{Concern, Demand, Trait},
        probes::Lab,
    },
};

pub struct Lint<'a> {
    pub lab: &'a Lab,
    sought: HashMap<&'static str, Vec<&'static Demand>>,
    /// The breaches of the current subject, by rule.
    open: BTreeMap<&'static str, Breach>,
    findings: Vec<Finding>,
}

/// The weightiest place at which a subject breaks a rule.
struct Breach {
    pointer: String,
    problem: String,
    /// Whether that place fails the run.
    binds: bool,
    source: &'static str,
    /// The demands that any of the places breaks.
    broken: Vec<&'static Demand>,
    places: usize,
}

impl<'a> Lint<'a> {
    pub fn new(lab: &'a Lab) -> Self {
        let mut sought = HashMap::<_, Vec<_>>::new();
        for demand in Demand::all().iter().filter(|one| one.is_sought(&lab.hosts) && lab.book.applies(&one.rule)) {
            sought.entry(demand.rule.as_str()).or_default().push(demand);
        }
        Self { lab, sought, open: BTreeMap::new(), findings: Vec::new() }
    }

    pub fn demands(&self, rule: &str) -> &[&'static Demand] {
        self.sought.get(rule).map_or(&[], Vec::as_slice)
    }

    pub fn seeks(&self, rule: &str) -> bool {
        self.sought.contains_key(rule)
    }

    /// Notes a trait at `pointer` within the current subject. `problem` is called only if a host minds.
    pub fn see<'t>(
        &mut self,
        rule: &'static str,
        pointer: &str,
        seen: impl Into<Trait<'t>>,
        problem: impl FnOnce() -> String,
    ) {
        let seen = seen.into();
        let mut broken: Vec<_> = self.demands(rule).iter().copied().filter(|one| one.is_broken_by(seen)).collect();
        let binding = broken.iter().find(|demand| demand.binds(&self.lab.hosts));
        let Some(source) = binding.or(broken.first()).map(|&demand| demand.source.as_str()) else { return };
        let binds = binding.is_some();
        let breach = match self.open.remove(rule) {
            Some(earlier) => {
                broken.retain(|&demand| !earlier.broken.iter().any(|&known| std::ptr::eq(known, demand)));
                broken.extend(&earlier.broken);
                let places = earlier.places + 1;
                if binds && !earlier.binds {
                    Breach { pointer: pointer.to_owned(), problem: problem(), binds, source, broken, places }
                } else {
                    Breach { broken, places, ..earlier }
                }
            }
            None => Breach { pointer: pointer.to_owned(), problem: problem(), binds, source, broken, places: 1 },
        };
        self.open.insert(rule, breach);
    }

    /// Drops a breach whose cause `other` reports, unless it would fail the run.
    pub fn defer(&mut self, rule: &str, other: &str) {
        if self.lab.book.applies(other) && self.open.get(rule).is_some_and(|breach| !breach.binds) {
            self.open.remove(rule);
        }
    }

    /// Ends the current subject, which stands at `base` in the response of `exchange`.
    pub fn close(&mut self, subject: &str, exchange: &Exchange, base: &str) {
        for (rule, Breach { pointer, problem, source, broken, places, .. }) in std::mem::take(&mut self.open) {
            let concern = Concern::of(&broken, &self.lab.hosts);
            let place = if pointer.is_empty() { String::new() } else { format!("{}: ", json::shorten(&pointer, 200)) };
            let more = if places > 1 { format!(" (and {} more)", places - 1) } else { String::new() };
            let message = format!("{place}{problem}{more}; affects {}", concern.hosts.join(", "));
            let finding = Finding::new(rule, message).on(json::shorten(subject, 80));
            self.findings.push(Finding {
                concern,
                link: Some(source),
                ..finding.showing(exchange, &(base.to_owned() + &pointer))
            });
        }
    }

    pub fn report(mut self) {
        // The book keeps only so many subjects of a rule, and must not lose one that fails the run.
        self.findings.sort_by_key(|finding| finding.concern.required_by.is_empty());
        self.findings.into_iter().for_each(|finding| self.lab.book.fail(finding));
    }
}
