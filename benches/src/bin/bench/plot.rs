//! Draws a report's ratios.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const ROW_PIXELS: u32 = 20;
const RATIOS: std::ops::Range<f64> = 0.5..64.0;
const GOAL: f64 = 3.0;
const MET: RGBColor = RGBColor(0, 114, 178);
const SHORT: RGBColor = RGBColor(230, 159, 0);

/// A bar from 1 to each row's ratio, the first at the top.
pub fn ratios(path: &Path, title: &str, rows: &[(&str, f64)]) -> Result<()> {
    let canvas = SVGBackend::new(path, (900, 100 + ROW_PIXELS * rows.len() as u32)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let (low, high, height) = (RATIOS.start.log2(), RATIOS.end.log2(), rows.len() as f64);
    let mut chart = ChartBuilder::on(&canvas)
        .caption(title, ("sans-serif", 22))
        .margin(16)
        .margin_left(250)
        .x_label_area_size(40)
        .build_cartesian_2d(low..high, 0.0..height)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .x_labels(8)
        .x_label_formatter(&|power| power.exp2().to_string())
        .x_desc(format!("Times as fast as the best peer; the line is at {GOAL}"))
        .draw()?;
    let text = |side| TextStyle::from(("sans-serif", 15)).pos(Pos::new(side, VPos::Center));
    for (at, &(name, ratio)) in rows.iter().enumerate() {
        let (middle, end) = (height - at as f64 - 0.5, ratio.log2().clamp(low, high));
        let colour = if ratio >= GOAL { MET } else { SHORT };
        chart.draw_series([Rectangle::new([(0.0, middle - 0.35), (end, middle + 0.35)], colour.filled())])?;
        for (x, shift, label, side) in
            [(low, -6, name.to_owned(), HPos::Right), (end.max(0.0), 4, format!("{ratio:.1}"), HPos::Left)]
        {
            let (x, y) = chart.backend_coord(&(x, middle));
            canvas.draw(&Text::new(label, (x + shift, y), text(side)))?;
        }
    }
    chart.draw_series(LineSeries::new([(GOAL.log2(), 0.0), (GOAL.log2(), height)], BLACK.mix(0.5)))?;
    Ok(canvas.present()?)
}
