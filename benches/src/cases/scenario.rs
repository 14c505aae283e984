//! Long scenarios against the reference server on stdio: every step is read, sent, monitored, judged and reported.

use crate::{Lab, Result, Row, lab::median, usage::number_after};

pub fn run(lab: &Lab) -> Result<Vec<Row>> {
    let seconds = |steps: usize| {
        let step = |n| format!("  - call: echo\n    arguments: {{text: step {n}}}\n    expect: {{text: step {n}}}\n");
        lab.write("long.yaml", &format!("steps:\n{}", (0..steps).map(step).collect::<String>()))?;
        median(3, || match lab.run(&[&lab.assay, "run", "--scenario", "long.yaml", "--demo"])? {
            usage if number_after(&usage.stdout, "Passed: nothing failed") >= Some(steps as f64) => Ok(usage.seconds),
            usage => Err(format!("not every step passed: {:.900}", usage.stdout).into()),
        })
    };
    let (short, long) = (seconds(10_000)?, seconds(100_000)?);
    Ok(vec![
        Row::new("seconds for 10,000 steps on stdio", short),
        Row::new("seconds for 100,000 steps on stdio", long),
        Row::new("time per step at 100,000, over that at 10,000", long / short / 10.0),
    ])
}
