//! Timing tables as people save them, and with their mistakes.

use super::*;

const CLEAN: &str = "\
n,work,algorithm,time_ms
15,1024,insertion,0.5
15,1024,radix,0.125
2048,1000000,insertion,1234.5
2048,1000000,radix,2000
";

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let work_folder = WorkFolder::new();
    work_folder.copy(SAMPLE, "model");
    let eval = |table: &[u8]| {
        work_folder.write("table.csv", table);
        work_folder.json("eval model table.csv")
    };
    let expected = eval(CLEAN.as_bytes());
    let mean = expected["regret_mean"].as_f64().unwrap();
    assert!((mean - (0.5 / 0.125 + 2000.0 / 1234.5) / 2.0 + 1.0).abs() < 1e-12);
    let german = CLEAN.replace(',', ";").replace('.', ",");
    let each_line = |edit: &dyn Fn(usize, &str) -> String| -> String {
        CLEAN
            .lines()
            .enumerate()
            .map(|(n, line)| edit(n, line) + "\n")
            .collect()
    };
    let saved = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', "  "),
        CLEAN
            .replace("1024", "\"1,024\"")
            .replace("1234.5", "\"1,234.5\""),
        CLEAN.replace("1000000", "1.00E+06"),
        CLEAN.replace("n,work,algorithm,time_ms", "N,Work,Algorithm,Time (ms)"),
        format!("sep=;\n{german}"),
        german
            .replace("1000000", "1.000.000")
            .replace("1024", "1.024"),
        german.replace("1234,5", "1\u{202f}234,5"),
        format!("Timings, March,,\n,,,\n{CLEAN},,,\n\n# the end\n"),
        format!("# {CLEAN}"),
        format!("{CLEAN}{CLEAN}"),
        each_line(&|_, line| format!("\"{}\"", line.replace(',', "\",\""))),
        each_line(&|_, line| format!(",{line},,")),
        each_line(&|n, line| format!("{},{line}", ["", "0", "1", "5", "9"][n])),
        each_line(&|n, line| format!("{line},{}", ["solver", "\"a,\nb\"", "", "\"\"\"\"", "é"][n])),
    ];
    for table in &saved {
        assert_eq!(eval(table.as_bytes()), expected, "{table}");
    }
    let unicode = format!("\u{feff}{}", CLEAN.replace(',', "\t"));
    let unicode: Vec<_> = unicode.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(eval(&unicode), expected);
}

#[test]
fn a_mistake_in_a_table_is_named_with_its_line() {
    let work_folder = WorkFolder::new();
    let table = timings();
    let edits: [(&str, &str, &[&str]); 19] = [
        (
            "10,random,radix",
            "10,random,Radix.",
            &["\"radix\" is so like \"Radix.\""],
        ),
        (
            "10,random,radix",
            "10,RANDOM,radix",
            &["line 3", "\"RANDOM\" is so like \"random\""],
        ),
        (
            "10,random,radix",
            "10,ｒan dom,radix",
            &["line 3", "so like"],
        ),
        (
            "10,random,radix",
            "10,\x1b[1m,radix",
            &["line 3", "control character"],
        ),
        (
            "solver",
            "Time (ms)",
            &["two columns stand for \"time_ms\""],
        ),
        (
            "time_ms",
            "duration",
            &["no column \"time_ms\"", "duration"],
        ),
        ("algorithm", "method", &["no column \"algorithm\""]),
        (
            "n,order,algorithm,solver,time_ms,split_n\n",
            "",
            &["no line names"],
        ),
        ("order", "N", &["line 1", "two columns are called"]),
        ("101.00", "0", &["line 3", "not positive"]),
        ("101.00", "-1", &["line 3", "not positive"]),
        ("101.00", "", &["line 3", "\"time_ms\"", "empty"]),
        ("101.00", "NaN", &["line 3", "not finite"]),
        ("101.00", "101,5", &["line 3", "column 7"]),
        ("101.00", "\"101,5\"", &["line 3", "decimal mark"]),
        ("101.00", "\"101", &["line 3", "never closed"]),
        (
            "10,random,radix",
            "#N/A,random,radix",
            &["line 3", "\"n\"", "not a number"],
        ),
        (
            "10,random,radix",
            "10,,radix",
            &["line 3", "\"order\"", "empty"],
        ),
        (
            "10,random,radix",
            "10,random,",
            &["line 3", "variant has no name"],
        ),
    ];
    for (old, new, why) in edits {
        work_folder.write("t.csv", table.replacen(old, new, 1));
        work_folder
            .model("train t.csv -o model")
            .assert_fails_with(why);
    }
    for (table, why) in [
        ("", "empty"),
        ("n,algorithm,time_ms\n", "no rows"),
        ("algorithm,time_ms\na,1\n", "no column is left"),
        (
            "n\talgorithm\ttime_ms\n1\ta\t1,250\n",
            "decimal mark or a thousands separator",
        ),
        (CLEAN, "needs 8 cases"),
    ] {
        work_folder.write("t.csv", table);
        work_folder
            .model("train t.csv -o model")
            .assert_fails_with(&["t.csv", why]);
    }
    work_folder.write("t.csv", table);
    (work_folder.model("train t.csv --split order -o model")).assert_fails_with(&["not \"train\""]);
    assert!(!work_folder.path("model").exists());
}
