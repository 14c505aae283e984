//! Scripted answers to a server's questions, whether they come as requests or in `input_required`.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::{
    driver::{Answer, Responder, default_answer},
    scenario::Answers,
    suggest::did_you_mean,
};

/// Questions that are remembered for one step.
const REMEMBERED: usize = 1000;

/// The client's side of the questions. Clones share everything.
#[derive(Clone, Default)]
pub struct Prompter(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    of_scenario: Script,
    of_step: Script,
    /// The method and params of each question.
    asked: Vec<(String, Value)>,
}

#[derive(Default)]
struct Script {
    answers: Answers,
    elicited: usize,
    sampled: usize,
}

impl Prompter {
    pub fn responder(&self) -> Responder {
        let prompter = self.clone();
        Arc::new(move |method, params| prompter.state().answer(method, params))
    }

    pub fn begin_scenario(&self, answers: Answers) {
        self.state().of_scenario = Script { answers, ..Script::default() };
    }

    pub fn begin_step(&self, answers: Option<&Answers>) {
        self.state().of_step = Script { answers: answers.cloned().unwrap_or_default(), ..Script::default() };
    }

    pub fn forget(&self) {
        self.state().asked.clear();
    }

    pub fn asked(&self) -> Vec<(String, Value)> {
        self.state().asked.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder panics")
    }
}

impl State {
    fn answer(&mut self, method: &str, params: &Value) -> Answer {
        if self.asked.len() < REMEMBERED {
            self.asked.push((method.to_owned(), params.clone()));
        }
        let scripted = self.of_step.answer(method, params).or_else(|| self.of_scenario.answer(method, params));
        scripted.unwrap_or_else(|| match method {
            // A form may be a tool's "are you sure?", which only the author may answer.
            "elicitation/create" => Answer::Result(json!({"action": "decline"})),
            _ => default_answer(method, params),
        })
    }
}

impl Script {
    fn answer(&mut self, method: &str, params: &Value) -> Option<Answer> {
        let next = |answers: &[Value], used: &mut usize| {
            *used += 1;
            answers.get(*used - 1).or(answers.last()).cloned()
        };
        let result = match method {
            "elicitation/create" => {
                elicitation_result(&next(&self.answers.elicitation, &mut self.elicited)?, params).ok()?
            }
            "sampling/createMessage" => sampling_result(next(&self.answers.sampling, &mut self.sampled)?, params),
            "roots/list" if !self.answers.roots.is_empty() => {
                let root = |root: &Value| if root.is_string() { json!({"uri": root}) } else { root.clone() };
                json!({"roots": self.answers.roots.iter().map(root).collect::<Vec<_>>()})
            }
            _ => return None,
        };
        Some(result.get("error").cloned().map_or(Answer::Result(result), Answer::Error))
    }
}

/// The result that a scripted `answer` to a form stands for.
pub fn elicitation_result(answer: &Value, params: &Value) -> Result<Value, String> {
    const ACTIONS: [&str; 3] = ["accept", "decline", "cancel"];
    match answer {
        Value::String(action) if action == "accept" => Ok(match default_answer("elicitation/create", params) {
            Answer::Result(filled) if filled["action"] == "accept" => filled,
            _ => json!({"action": action}),
        }),
        Value::String(action) if ACTIONS.contains(&action.as_str()) => Ok(json!({"action": action})),
        Value::Object(members) if members.contains_key("action") || members.contains_key("error") => Ok(answer.clone()),
        Value::Object(members) if members.contains_key("content") => {
            Ok(json!({"action": "accept", "content": members["content"]}))
        }
        _ => {
            let hint = did_you_mean(answer.as_str().unwrap_or_default(), ACTIONS);
            Err(format!(
                "an answer is `accept`, `decline`, `cancel`, or a mapping with `content`, `action` or `error`{hint}"
            ))
        }
    }
}

fn sampling_result(answer: Value, params: &Value) -> Value {
    match default_answer("sampling/createMessage", params) {
        Answer::Result(mut result) if !answer.is_object() => {
            result["content"]["text"] = crate::scenario::as_text(&answer).into();
            result
        }
        _ => answer,
    }
}
