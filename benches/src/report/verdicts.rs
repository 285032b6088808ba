//! tapmalloc's targets, and whether these results meet them. A target is judged only
//! if the allocators and programs that it speaks of were run, and none of them failed.

use super::ratios::{large, mean, threaded};
use super::table::Table;
use crate::allocator::{self, CONTROL, RIVALS, SID};
use crate::estimate::Estimate;
use crate::names::{HELD_OUT, OURS};
use crate::results::{PROCESSOR, Results, Sample, Series, WALL};
use crate::workload::{self};
use crate::{service, simulation};

/// A service that falls behind by more than this share of its length was not paced like the rest.
const MOST_LATE: f64 = 0.05;

pub fn table(results: &Results) -> Table {
    let mut judge = Judge(Table::new(
        "Targets",
        ["target", "at most", "measured", "verdict"],
    ));
    judge.race(results);
    judge.simulations(results);
    judge.measures(results);
    judge.services(results);
    judge.0
}

struct Judge(Table);

/// Of a figure for each peer, the one that is hardest on us.
fn strictest(figure: impl Fn(&str) -> Option<Estimate>) -> Option<Estimate> {
    let (one, other) = (figure(RIVALS[0])?, figure(RIVALS[1])?);
    Some(if one.value > other.value { one } else { other })
}

fn verdict(measured: &Estimate, limit: f64) -> String {
    let word = if measured.value <= limit {
        "met"
    } else {
        "**missed**"
    };
    match measured.interval() {
        Some((low, high)) if low <= limit && limit < high => format!("{word}, within noise"),
        _ => word.into(),
    }
}

impl Judge {
    fn at_most(&mut self, target: &str, limit: f64, measured: Option<Estimate>) {
        if let Some(measured) = measured {
            let decimals = if limit >= 10.0 { 1 } else { 3 };
            let cells = [
                limit.to_string(),
                measured.show(decimals),
                verdict(&measured, limit),
            ];
            self.0.row(target, cells);
        }
    }

    /// A row for each workload over the limit, worst first, or else for the worst.
    fn each_at_most(
        &mut self,
        target: &str,
        limit: f64,
        workloads: &[&Series],
        measure: impl Fn(&Series) -> Option<Estimate>,
    ) {
        let measured = workloads
            .iter()
            .map(|series| Some((&series.name, measure(series)?)));
        let mut measured = measured.collect::<Option<Vec<_>>>().unwrap_or_default();
        measured.sort_by(|left, right| right.1.value.total_cmp(&left.1.value));
        for (rank, (name, estimate)) in measured.into_iter().enumerate() {
            if rank == 0 || estimate.value > limit {
                self.at_most(&format!("{target}: {name}"), limit, Some(estimate));
            }
        }
    }

    fn race(&mut self, results: &Results) {
        let all = results.workloads();
        let group = |name: &str| -> Vec<_> {
            let all = all.iter().copied();
            all.filter(|one| one.group == name).collect()
        };
        let over_rivals =
            |workloads: &[&Series], clock| strictest(|peer| mean(workloads, OURS, peer, clock));
        let held_out = group(HELD_OUT);
        let whole = workload::choose(&[HELD_OUT.into()]).map_or(0, |all| all.len());
        if held_out.len() == whole {
            let target = "Processor time over the faster of mimalloc and snmalloc, held-out mean";
            self.at_most(target, 0.9, over_rivals(&held_out, PROCESSOR));
        }
        self.each_at_most("Processor time over either, worst", 1.05, &all, |series| {
            over_rivals(&[series], PROCESSOR)
        });
        self.each_at_most(
            "Wall time over either, worst",
            1.05,
            &threaded(&all),
            |series| over_rivals(&[series], WALL),
        );
        let target = "Processor time over the faster crate, mean of Rust programs";
        self.at_most(target, 1.0, over_rivals(&group("rust"), PROCESSOR));

        let above = large(&all, "glibc");
        let peak = |workloads: &[&Series]| mean(workloads, OURS, "glibc", "peak_kib");
        self.at_most("Peak RSS over glibc's, mean above 10 MB", 1.0, peak(&above));
        self.each_at_most("Peak RSS over glibc's, worst", 1.15, &above, |series| {
            peak(&[series])
        });

        let on_sid = [OURS, "glibc"].map(|name| format!("{name}{SID}"));
        let ratio = mean(&held_out, &on_sid[0], &on_sid[1], PROCESSOR);
        self.remark(
            "Processor time over sid's glibc, both on it, held-out mean",
            ratio,
            "no target",
        );
        for control in results.names() {
            let Some(twin) = control.strip_suffix(CONTROL) else {
                continue;
            };
            let noise = |workloads: &[&Series]| mean(workloads, control, twin, PROCESSOR);
            self.remark(
                &format!("Control: {control} over its twin, mean"),
                noise(&all),
                "the noise",
            );
            let rows = all
                .iter()
                .filter_map(|&one| Some((&one.name, noise(&[one])?)));
            let distance = |ratio: &Estimate| ratio.value.ln().abs();
            if let Some((name, worst)) =
                rows.max_by(|a, b| distance(&a.1).total_cmp(&distance(&b.1)))
            {
                self.remark(&format!("Control, worst: {name}"), Some(worst), "the noise");
            }
        }
    }

    fn remark(&mut self, label: &str, measured: Option<Estimate>, remark: &str) {
        if let Some(measured) = measured {
            self.0
                .row(label, [String::new(), measured.show(3), remark.into()]);
        }
    }

    fn simulations(&mut self, results: &Results) {
        let mut real = results.group(simulation::GROUP);
        real.retain(|series| workload::is_real(&series.name));
        self.each_at_most(
            "Own instructions over mimalloc's, worst",
            1.0,
            &real,
            |series| series.ratio(OURS, "mimalloc", "own_instructions"),
        );
    }

    /// The best peer is the one with the lowest mean, of all that the runner knows.
    fn services(&mut self, results: &Results) {
        let services = results.group(service::GROUP);
        let peers = allocator::for_services().filter(|name| !name.starts_with(OURS));
        let over = |peer| Some((peer, mean(&services, OURS, peer, "mean_kib")?));
        let ratios = peers
            .map(over)
            .collect::<Option<Vec<_>>>()
            .unwrap_or_default();
        let Some((best, ratio)) = ratios.iter().max_by(|a, b| a.1.value.total_cmp(&b.1.value))
        else {
            return;
        };
        let target = format!("Services: RSS over time, over the best peer's ({best}), mean");
        let mut runs = services
            .iter()
            .flat_map(|one| one.samples.values().flatten());
        let is_late = |run: &Sample| {
            let both = run.get("late_seconds").zip(run.get("timetable_seconds"));
            both.is_none_or(|(late, length)| *late > MOST_LATE * length)
        };
        let limit = 0.8;
        let word = match runs.any(is_late) {
            true => "not judged: runs fell behind time; try --serial".into(),
            false => verdict(ratio, limit),
        };
        self.0
            .row(&target, [limit.to_string(), ratio.show(3), word]);
    }

    fn measures(&mut self, results: &Results) {
        let figure =
            |series, allocator: &str, figure| results.find(series)?.estimate(allocator, figure);
        let ratio = |series, other, figure| results.find(series)?.ratio(OURS, other, figure);
        let added = |series, name, scale: f64| {
            let added = results.find(series)?.difference(OURS, "glibc", name)?;
            Some(added.map(|value| value * scale))
        };
        let change =
            |series, from, to| Some(figure(series, OURS, to)?.over(&figure(series, OURS, from)?));

        let size = added("tiny-size", "resident_kib", 1.0);
        self.at_most("A tiny program's RSS less glibc's, KiB", 188.0, size);
        let start = added("tiny-start", WALL, 1000.0);
        self.at_most("A tiny program's time less glibc's, ms", 0.185, start);
        let left = change("burst", "burst_kib", "after_3000_ms_kib");
        self.at_most("Share of a burst's RSS that is left after 3 s", 0.25, left);
        let latency = |name| Some(figure("latency", OURS, name)?.map(|value| value / 1000.0));
        self.at_most(
            "99.99th percentile of latency, µs",
            4.0,
            latency("p9999_ns"),
        );
        self.at_most("Longest call, µs", 100.0, latency("longest_ns"));

        for (series, what) in [
            ("scaling-heap", "live heap"),
            ("scaling-threads", "threads"),
        ] {
            let cost = |allocator: &str| {
                let before = figure("scaling", allocator, "call_ns")?;
                Some(figure(series, allocator, "call_ns")?.less(&before))
            };
            let target = format!("Added ns per call at ten times the {what}, less either peer's");
            self.at_most(
                &target,
                0.0,
                strictest(|peer| Some(cost(OURS)?.less(&cost(peer)?))),
            );
        }

        let drift = change("soak", "quarter_2_kib", "quarter_4_kib");
        self.at_most("Soak: RSS of the last quarter over the second", 1.05, drift);
        let level = ratio("soak", "glibc", "quarter_4_kib");
        self.at_most("Soak: RSS of the last quarter over glibc's", 1.0, level);

        self.at_most(
            "Instructions, malloc + free",
            40.0,
            figure("c", OURS, "malloc"),
        );
        self.at_most(
            "The same over mimalloc's",
            1.0,
            ratio("c", "mimalloc", "malloc"),
        );
        let inlined = figure("rust", OURS, "rust-alloc");
        self.at_most("Instructions, GlobalAlloc", 30.0, inlined);
        let checked = results
            .find("c")
            .and_then(|c| c.ratio("tapmalloc-check", "glibc", "malloc"));
        self.at_most(
            "Instructions with TAPMALLOC_CHECK=1 over glibc's",
            1.0,
            checked,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Seconds of tapmalloc, mimalloc and snmalloc on each workload; 0 is a crash.
    fn verdicts(times: &[[f64; 3]]) -> Vec<String> {
        let series = times.iter().enumerate().map(|(index, times)| {
            let mut series = Series::new(&format!("w{index}"), HELD_OUT);
            for (name, &time) in [OURS, RIVALS[0], RIVALS[1]].iter().zip(times) {
                let sample = (time > 0.0).then(|| [(PROCESSOR.into(), time)].into());
                series.record(name, sample.ok_or_else(|| anyhow::anyhow!("crashed")));
            }
            series
        });
        rows(series)
    }

    /// On two services, tapmalloc holds 10 and 40, most peers 100, and one peer `best`.
    fn service_verdicts(best: [f64; 2], late: f64) -> Vec<String> {
        let series = [10.0, 40.0].into_iter().zip(best).map(|(ours, best)| {
            let mut series = Series::new("service", service::GROUP);
            for name in allocator::for_services() {
                let held = match name {
                    OURS => ours,
                    "jemalloc-background" => best,
                    "tapmalloc-background" => 1.0,
                    _ => 100.0,
                };
                let figures = [
                    ("mean_kib", held),
                    ("late_seconds", late),
                    ("timetable_seconds", 15.0),
                ];
                let sample =
                    (held > 0.0).then(|| figures.map(|(name, value)| (name.into(), value)).into());
                series.record(name, sample.ok_or_else(|| anyhow::anyhow!("crashed")));
            }
            series
        });
        rows(series)
    }

    fn rows(series: impl Iterator<Item = Series>) -> Vec<String> {
        let results = Results {
            path: Default::default(),
            machine: String::new(),
            entries: Vec::new(),
            precision: None,
            series: series.collect(),
        };
        let rows = table(&results).rows;
        rows[1..].iter().map(|row| row.join(" ")).collect()
    }

    #[test]
    fn the_mean_is_against_one_peer_and_each_workload_against_both() {
        let mut times = vec![[1.0, 0.8, 2.0], [1.0, 5.0, 0.5], [1.0, 2.0, 8.0]];
        // Part of the held-out programs says nothing about their mean.
        assert!(!verdicts(&times).concat().contains("held-out"));
        times.resize(
            workload::choose(&[HELD_OUT.into()]).unwrap().len(),
            [1.0, 2.0, 2.0],
        );
        let rows = verdicts(&times);
        assert_eq!(rows.len(), 3);
        assert!(rows[0].ends_with("held-out mean 0.9 0.500 met"), "{rows:?}");
        assert!(rows[1].ends_with("w1 1.05 2.000 **missed**"), "{rows:?}");
        assert!(rows[2].ends_with("w0 1.05 1.250 **missed**"), "{rows:?}");
    }

    #[test]
    fn services_are_judged_against_the_best_peer_if_all_ran_on_time() {
        let says = |best, late, end: &str| {
            let rows = service_verdicts(best, late);
            assert!(rows.len() == 1 && rows[0].contains(end), "{rows:?}");
        };
        says(
            [20.0, 80.0],
            0.1,
            "(jemalloc-background), mean 0.8 0.500 met",
        );
        says([5.0, 80.0], 0.1, "0.8 1.000 **missed**");
        says([20.0, 80.0], 1.0, "0.500 not judged");
        assert_eq!(service_verdicts([20.0, 0.0], 0.1), [""; 0]);
    }

    #[test]
    fn a_crash_meets_no_target() {
        assert_eq!(verdicts(&[[1.0, 2.0, 2.0], [0.0, 2.0, 2.0]]), [""; 0]);
    }

    #[test]
    fn a_limit_inside_the_interval_is_not_settled() {
        let noisy = Estimate::median(&[0.7, 0.8, 0.9, 1.1, 1.2], 0).unwrap();
        assert_eq!(verdict(&noisy, 1.0), "met, within noise");
        assert_eq!(verdict(&noisy, 1.3), "met");
    }
}
