//! The services' figures must be those of the program that ran.

use crate::race::with_impostor;
use crate::{runner, scratch, series};

#[test]
fn a_service_is_sampled_reported_and_drawn() {
    let file = scratch("service.json");
    let _ = std::fs::remove_file(file.with_extension("svg"));
    let command = "service -aglibc -ltwin=glibc -wbursts,pools,cache,redis -r1 --seconds=1";
    let (ran, series) = series(&file, command);
    // The least that each has live at its height, in MiB.
    for (index, live) in [100.0, 5.0, 40.0, 40.0].into_iter().enumerate() {
        let sample = series[index]["samples"]["twin"][0].as_object().unwrap();
        let figure = |name: &str| sample[name].as_f64().unwrap();
        let readings = sample.keys().filter(|name| name.starts_with("reading_"));
        let readings: Vec<f64> = readings.map(|name| figure(name)).collect();
        assert_eq!(readings.len(), 150);
        let mean = readings.iter().sum::<f64>() / 150.0;
        assert!((figure("mean_kib") - mean).abs() < 0.001, "{sample:?}");
        assert_eq!(figure("rest_kib"), readings[149]);
        assert!(figure("peak_kib") > live * 1024.0, "{sample:?}");
        assert!(figure("processor_seconds") >= figure("system_seconds").max(0.001));
    }
    for expected in ["RSS averaged over time", "RSS at rest", "| redis"] {
        assert!(ran.stdout.contains(expected), "{}", ran.stdout);
    }
    let chart = std::fs::read_to_string(file.with_extension("svg")).unwrap();
    // A curve and a key for each of two entries, in four panels.
    assert_eq!(chart.matches("<polyline").count(), 16);
    let again = runner(&["report", file.to_str().unwrap()]);
    assert_eq!(again.stdout, ran.stdout);
}

#[test]
fn a_service_that_crashes_has_no_figures() {
    let ran = with_impostor("RUNS_OUT", "service -wbursts --seconds=1");
    assert!(
        ran.stdout.contains("out of memory; Aborted"),
        "{}",
        ran.stdout
    );
    let row = ran.stdout.lines().find(|line| line.starts_with("| bursts"));
    assert!(row.unwrap().contains("| –"), "{}", ran.stdout);
}
