//! Tags, and waits that nothing could end.

use std::time::Duration;

use anabranch::{ErrorKind, Flow};

use crate::{Log, assert_mentions, failure, runtime};

/// More dependents than the window of [`failure`] holds.
fn overfill(f: &mut Flow, tag: u64) {
    (0..100).for_each(|_| _ = f.with().after_tag(tag).task((), |()| ()));
}

#[test]
fn dependencies_are_declared_before_the_tasks_exist() {
    let order = &Log::default();
    runtime(4)
        .flow(|f| {
            f.tag_after(3, &[2])?;
            f.tag_after(3, &[1])?;
            f.tag_after(2, &[1])?;
            for tag in [3, 2, 1] {
                f.with().tag(tag).task((), move |()| order.add(tag));
            }
            f.wait_tag(3)?;
            assert_eq!(order.entries(), [1, 2, 3]);
            assert_eq!(
                f.tag_after(3, &[4]).unwrap_err().kind(),
                ErrorKind::InvalidArgument
            );
            f.wait_tag(3)
        })
        .unwrap();
}

#[test]
fn the_first_of_several_tasks_completes_their_tag() {
    runtime(2)
        .flow(|f| {
            let held = f.notifier(9);
            f.with().tag(1).after_tag(9).task((), |()| ());
            f.with().tag(1).task((), |()| ());
            f.wait_tag(1)?;
            held.notify();
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_label_completes_nothing_and_waits_for_nothing() {
    failure(ErrorKind::TagUnreachable, |f| {
        f.tag_after(1, &[2])?;
        let labelled = f.with().tag_only(1).task((), |()| ());
        f.wait(labelled).unwrap();
        f.wait_tag(1)
    });
}

#[test]
fn another_thread_or_a_task_notifies() {
    let ran = Log::default();
    runtime(2)
        .flow(|f| {
            let (outside, inside) = (f.notifier(1), f.notifier(2));
            std::thread::spawn(move || {
                std::thread::sleep(Duration::from_millis(20));
                outside.notify();
            });
            f.with().after_tag(2).task((), |()| ran.add("second"));
            f.with().after_tag(1).task((), |()| {
                ran.add("first");
                inside.notify();
            });
            Ok(())
        })
        .unwrap();
    assert_eq!(ran.entries(), ["first", "second"]);
}

#[test]
fn a_full_window_lets_the_submitter_reach_what_completes_the_tag() {
    failure(ErrorKind::Other, |f| {
        overfill(f, 1);
        f.with().tag(1).task((), |()| ());
        let notifier = f.notifier(2);
        overfill(f, 2);
        notifier.notify();
        f.wait_all().unwrap();
        Err::<(), _>(anabranch::Error::other("reached the end"))
    });
}

#[test]
fn a_notifier_may_outlive_its_flow_and_repeats_do_nothing() {
    let late = runtime(2).flow(|f| {
        f.notifier(1).notify();
        f.notifier(1).notify();
        f.wait_tag(1)?;
        Ok(f.notifier(2))
    });
    late.unwrap().notify();
}

#[test]
fn waiting_for_a_tag_runs_callbacks_until_it_has_a_task() {
    let ran = &Log::default();
    runtime(2)
        .flow(|f| {
            for position in 0..3 {
                let options = f.with().then(move |f| {
                    ran.add(position);
                    f.with().tag(position).task((), |()| ());
                    Ok(())
                });
                options.task((), |()| ());
            }
            f.wait_tag(1)?;
            assert_eq!(ran.entries(), [0, 1]);
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_released_tag_starts_afresh() {
    failure(ErrorKind::TagUnreachable, |f| {
        let old = f.notifier(1);
        let dependent = f.with().after_tag(1).task((), |()| ());
        f.release_tag(1);
        old.notify();
        f.wait(dependent).unwrap();
        f.wait_tag(1)
    });
    failure(ErrorKind::TagUnreachable, |f| {
        for tag in 0..200 {
            f.with().after_tag(tag).task((), |()| ());
            f.release_tag(tag);
        }
        Ok(())
    });
}

#[test]
fn a_failed_task_fails_its_tag() {
    let error = failure(ErrorKind::TaskFailed, |f| {
        f.with().after_tag(1).task((), |()| unreachable!());
        f.with()
            .name("source")
            .tag(1)
            .try_task((), |()| Err("no".into()));
        f.wait_tag(1)
    });
    assert_eq!(error.task_name(), Some("source"));
}

#[test]
fn a_tag_that_nothing_completes_is_an_error_with_the_window_full() {
    let error = failure(ErrorKind::TagUnreachable, |f| {
        f.with().name("orphan").after_tag(42).task((), |()| ());
        overfill(f, 42);
        Ok(())
    });
    assert_eq!(error.location().unwrap().line(), line!() - 4);
    assert_mentions(&error, &["\"orphan\"", "tag 42"]);
}

#[test]
fn a_dropped_notifier_ends_the_wait() {
    let error = failure(ErrorKind::TagUnreachable, |f| {
        let notifier = f.notifier(5);
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(20));
            drop(notifier);
        });
        f.wait_tag(5)
    });
    assert_eq!(error.location().unwrap().line(), line!() - 2);
}

#[test]
fn a_cycle_is_spelled_out_with_the_window_full_and_a_notifier_alive() {
    let error = failure(ErrorKind::TagCycle, |f| {
        let _unrelated = f.notifier(99);
        f.tag_after(1, &[2])?;
        f.tag_after(2, &[1])?;
        f.with().name("hen").tag(1).task((), |()| ());
        f.with().name("egg").tag(2).task((), |()| ());
        overfill(f, 1);
        f.wait_all()
    });
    assert_mentions(&error, &["\"hen\"", "\"egg\"", "tag 1", "tag 2", "tags.rs"]);
}

#[test]
fn cycles_through_data_through_one_task_and_through_declarations_alone() {
    let error = failure(ErrorKind::TagCycle, |f| {
        let x = f.own(0);
        f.with().name("writer").after_tag(1).task(x.write(), |_| ());
        (0..100_000).for_each(|_| _ = f.task(x.update(), |_| ()));
        f.with().tag(1).task(x.read(), |_| ());
        f.read(x, |_| ())
    });
    assert_mentions(&error, &["\"writer\"", "more"]);
    failure(ErrorKind::TagCycle, |f| {
        Ok(f.with().tag(1).after_tag(1).task((), |()| ()))
    });
    failure(ErrorKind::TagCycle, |f| {
        f.tag_after(1, &[2])?;
        f.tag_after(2, &[1])?;
        f.wait_tag(1)
    });
}

#[test]
fn a_failed_wait_leaves_other_tags_to_be_completed_later() {
    let ran = Log::default();
    runtime(2)
        .flow(|f| {
            f.with().after_tag(1).task((), |()| ran.add("patient"));
            assert_eq!(f.wait_tag(2).unwrap_err().kind(), ErrorKind::TagUnreachable);
            f.with().tag(1).task((), |()| ());
            f.with().tag(2).task((), |()| ());
            f.wait_tag(2)
        })
        .unwrap();
    assert_eq!(ran.entries(), ["patient"]);
}

#[test]
fn a_callback_that_will_never_run_gives_up_its_notifier() {
    let hold = |f: &mut Flow| {
        let notifier = f.notifier(1);
        let options = f.with().then(|_| {
            notifier.notify();
            Ok(())
        });
        options.task((), |()| ());
        f.with().after_tag(1).task((), |()| ());
    };
    let holding = |end: fn() -> anabranch::Result| {
        runtime(2).flow(|f| {
            hold(f);
            end()
        })
    };
    assert!(holding(|| Ok(())).is_ok());
    assert!(holding(|| Err(anabranch::Error::other("early"))).is_err());
    assert!(std::panic::catch_unwind(|| holding(|| panic!("early")).is_ok()).is_err());
}

#[test]
fn a_callback_whose_task_is_stuck_lets_later_ones_go_first() {
    let ran = &Log::default();
    runtime(2)
        .flow(|f| {
            let stuck = f.with().after_tag(2).then(|_| {
                ran.add("stuck");
                Ok(())
            });
            stuck.task((), |()| ());
            f.notifier(1).notify();
            f.wait_tag(1)?;
            let later = f.with().then(|f| {
                f.with().tag(2).task((), |()| ran.add("later"));
                Ok(())
            });
            Ok(later.task((), |()| ()))
        })
        .unwrap();
    assert_eq!(ran.entries(), ["later", "stuck"]);
    failure(ErrorKind::TagUnreachable, |f| {
        Ok(f.with()
            .after_tag(1)
            .then(|_| unreachable!())
            .task((), |()| ()))
    });
}

#[test]
fn tasks_that_wait_for_a_tag_leave_the_window_to_others() {
    let gate = crate::Gate::default();
    let runtime = anabranch::Runtime::builder()
        .threads(3)
        .window(16)
        .build()
        .unwrap();
    runtime
        .flow(|f| {
            overfill(f, 1);
            (0..3).for_each(|_| _ = f.task((), |()| gate.meet(3)));
            Ok(f.with().tag(1).task((), |()| ()))
        })
        .unwrap();
}

#[test]
fn a_task_completes_one_tag() {
    failure(ErrorKind::InvalidArgument, |f| {
        Ok(f.with().tag(1).tag(2).task((), |()| ()))
    });
}
