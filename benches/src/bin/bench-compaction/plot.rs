use std::path::Path;

use anyhow::Result;
use ebbdb_bench::{MIB, flag_name};
use plotters::prelude::*;

use crate::contender::Contender;
use crate::replay::Outcome;
use crate::script::Script;

/// Okabe and Ito's palette for colour-blind readers, and two more; one for each contender that is drawn.
const COLOURS: [RGBColor; 9] = [
    RGBColor(0, 114, 178),
    RGBColor(86, 180, 233),
    RGBColor(0, 158, 115),
    RGBColor(51, 34, 136),
    RGBColor(213, 94, 0),
    RGBColor(230, 159, 0),
    RGBColor(204, 121, 167),
    RGBColor(136, 34, 85),
    RGBColor(153, 153, 153),
];

/// Draws each contender's disk after every flush of its first run, beside the live data.
pub fn disk_over_time(
    path: &Path,
    title: &str,
    script: &Script,
    entry_bytes: f64,
    results: &[(Contender, Vec<Outcome>)],
) -> Result<()> {
    let mib = |bytes: f64| bytes / MIB as f64;
    let live: Vec<f64> = script.steps.iter().map(|step| mib(step.live_entries_after as f64 * entry_bytes)).collect();
    let mut lines = vec![("live data".to_owned(), BLACK, live)];
    for (contender, outcomes) in results.iter().filter(|(contender, _)| !contender.is_only_for_missing_gets()) {
        let disk = outcomes[0].checkpoints.iter().map(|checkpoint| mib(checkpoint.disk_bytes as f64));
        lines.push((flag_name(contender), COLOURS[*contender as usize % COLOURS.len()], disk.collect()));
    }
    let highest = lines.iter().flat_map(|(_, _, sizes)| sizes).copied().fold(0.0, f64::max);
    let (unit, steps_per_unit) = if script.ttl.is_some() { ("TTLs", script.warm_up_steps) } else { ("Flushes", 1) };
    let x_after = |steps: usize| steps as f64 / steps_per_unit as f64;

    let canvas = SVGBackend::new(path, (900, 480)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .caption(title, ("sans-serif", 22))
        .margin(16)
        .x_label_area_size(40)
        .y_label_area_size(56)
        .build_cartesian_2d(0.0..x_after(script.steps.len()), 0.0..highest * 1.05)?;
    chart.configure_mesh().max_light_lines(0).x_desc(unit).y_desc("Disk, MiB").draw()?;
    for (name, colour, sizes) in lines {
        let stroke = colour.stroke_width(2);
        chart
            .draw_series(LineSeries::new((1..).map(x_after).zip(sizes), stroke))?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], stroke));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).background_style(WHITE.mix(0.8)).draw()?;
    Ok(canvas.present()?)
}
