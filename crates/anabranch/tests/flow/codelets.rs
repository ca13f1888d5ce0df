//! Codelets, their variants, and calls by name.

use anabranch::{AnyAccess, Codelet, Data, ErrorKind, Read, Registry, Runtime, Update, Write};

use crate::{assert_mentions, failure, runtime};

type Marker = Codelet<(Read<Data<[u8]>>, Write<Data<&'static str>>), bool>;

fn marker() -> Marker {
    Marker::new("mark")
        .when(|_, &allowed| allowed)
        .cpu("by fours", |(_, mark), _| *mark = "by fours")
        .when(|(x, _), _| x.shape()[0] % 4 == 0)
        .cpu("plain", |(_, mark), _| *mark = "plain")
}

type Gather = Codelet<(Vec<Read<Data<u8>>>, Read<Data<u8>>, Update<Data<Vec<u8>>>), u8>;

fn registry() -> Registry {
    let gather = Gather::new("gather").cpu("plain", |(items, last, all), scale| {
        all.extend(items.into_iter().chain([&(last * scale)]));
    });
    let mut registry = Registry::new();
    registry.register(marker()).unwrap();
    registry.register(gather).unwrap();
    registry
}

#[test]
fn a_deterministic_runtime_runs_the_first_variant_that_applies() {
    let marker = marker();
    let variants: Vec<_> = marker.variants().collect();
    assert_eq!(variants, ["by fours", "plain"]);
    let runtime = Runtime::builder().deterministic(true).build().unwrap();
    for (width, expected) in [(8, "by fours"), (7, "plain")].repeat(20) {
        let mark = runtime.flow(|f| {
            let (x, mark) = (f.own_slice(vec![0; width]), f.own(""));
            f.call(&marker, (x.read(), mark.write()), true);
            f.read(mark, |mark| *mark)
        });
        assert_eq!(mark.unwrap(), expected);
    }
}

#[test]
fn a_call_to_which_no_variant_applies_fails_and_poisons() {
    let error = failure(ErrorKind::NoWorker, |f| {
        let (x, mark) = (f.own_slice([0]), f.own(""));
        f.call(&marker(), (x.read(), mark.write()), false);
        f.read(mark, |_| unreachable!())
    });
    assert_eq!(error.location().unwrap().line(), line!() - 3);
    assert_mentions(&error, &["task \"mark\"", "by fours", "plain"]);
}

#[test]
fn a_variant_can_fail_under_the_tasks_own_name() {
    let refuse = Codelet::<()>::new("refuse").try_cpu("only", |(), ()| Err("no".into()));
    let error = failure(ErrorKind::TaskFailed, |f| {
        Ok(f.with().name("mine").call(&refuse, (), ()))
    });
    assert_eq!(error.task_name(), Some("mine"));
}

#[test]
fn a_call_by_name_fills_lists_and_leaves_the_rest() {
    let all = runtime(2).flow(|f| {
        let (items, all) = (
            [1_u8, 2, 3].map(|item| f.own(item)),
            f.own(Vec::<u8>::new()),
        );
        for count in [3, 1] {
            let reads = items[..count].iter().map(|item| item.read().into());
            f.call_by_name(
                &registry(),
                "gather",
                reads.chain([all.update().into()]),
                10_u8,
            )?;
        }
        f.read(all, Vec::clone)
    });
    assert_eq!(all.unwrap(), [1, 2, 30, 10]);
}

#[test]
fn a_call_by_name_is_checked_against_the_declaration() {
    let registry = registry();
    runtime(1)
        .flow(|f| {
            let (x, mark) = (f.own_slice([0_u8]), f.own(""));
            let wide = f.own_slice([0_u16]);
            let cases: [(Vec<AnyAccess>, &[&str]); 4] = [
                (
                    vec![x.read().into()],
                    &["(Read<Data<[u8]>>, Write<Data<&str>>)", "given 1"],
                ),
                (
                    vec![x.read().into(), mark.write().into(), x.read().into()],
                    &["given 3"],
                ),
                (
                    vec![x.read().into(), mark.update().into()],
                    &["Write<Data<&str>> as access 2", "Update<"],
                ),
                (
                    vec![wide.read().into(), mark.write().into()],
                    &["access 1", "[u16]"],
                ),
            ];
            for (accesses, words) in cases {
                let error = f
                    .call_by_name(&registry, "mark", accesses, true)
                    .unwrap_err();
                assert_eq!(error.kind(), ErrorKind::SignatureMismatch);
                assert_mentions(&error, &[words, &["\"mark\"", "codelets.rs"]].concat());
            }
            let accesses = || [x.read().into(), mark.write().into()];
            let error = f
                .call_by_name(&registry, "mark", accesses(), 1.5)
                .unwrap_err();
            assert_mentions(&error, &["bool as its parameter", "f64"]);
            let error = f
                .call_by_name(&registry, "mork", accesses(), true)
                .unwrap_err();
            assert_mentions(&error, &["\"mork\"", "[\"gather\", \"mark\"]"]);
            f.read(mark, |mark| assert_eq!(*mark, "", "nothing was submitted"))
        })
        .unwrap();
}

#[test]
fn a_name_is_registered_once() {
    let error = registry().register(Codelet::<()>::new("mark")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
}
