//! Exports of dead letters, and reading them back once people and spreadsheets have been at them.

use downpour_engine::dead_letter::Kind;
use downpour_gateway::insight::dead_letters::{Corrected, Export, Letter, read_corrections};

fn letter(text: &str) -> Letter {
    Letter {
        id: "dl1".into(),
        kind: Kind::Bad,
        by: text.into(),
        partition: Some(text.into()),
        line: Some(3),
        reason: text.into(),
        record: text.into(),
        record_hex: None,
        fed_back: false,
    }
}

fn corrected(record: &str) -> Vec<Corrected> {
    vec![Corrected { id: "dl1".into(), record: record.into(), record_hex: None }]
}

#[test]
fn an_export_holds_no_formula_and_reads_back_as_it_was() {
    let (mut random, alphabet) = (fastrand::Rng::with_seed(1), Vec::from_iter("=+-@＝'\";,\t\r\n a1杭".chars()));
    for _ in 0..2000 {
        let text: String = (0..random.usize(..8)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
        for form in [Export::Csv, Export::Jsonl] {
            assert_eq!(read_corrections(&(form.start() + &form.row(&letter(&text)))), Ok(corrected(&text)));
        }
        let row = Export::Csv.row(&letter(&text));
        // Whichever separator the spreadsheet expects.
        for separator in *b",;\t" {
            let rows = csv::ReaderBuilder::new()
                .delimiter(separator)
                .has_headers(false)
                .flexible(true)
                .from_reader(row.as_bytes());
            for cells in rows.into_records().flatten() {
                assert!(!cells.iter().any(|cell| cell.trim_start().starts_with(['=', '+', '-', '@', '＝'])), "{row:?}");
            }
        }
    }
}

#[test]
fn a_sheet_may_be_saved_in_many_ways() {
    for text in [
        "id,record\ndl1,\"1,a\"",
        "\u{feff}record;Kind; ID \r\n1,a;bad; dl1\r\n;;\r\n",
        "sep=\t\nFixed on Monday\n\nid\trecord\t\ndl1\t1,a\t\nid\trecord\t\n",
        r#" [{"id": "dl1", "record": "1,a", "line": 3}]"#,
    ] {
        assert_eq!(read_corrections(text), Ok(corrected("1,a")), "{text:?}");
    }
}

#[test]
fn a_sheet_that_could_be_misread_is_refused() {
    for (text, complaint) in [
        ("id,record\ndl1,1,a", "line 2 has more cells"),
        ("id,record,\ndl1,1,a", "line 2 has more cells"),
        ("id,record\ndl1,\"1,a", "cut short"),
        ("id,record\n\n,a", "line 3 has no id"),
        ("id,record\r\ndl1", "line 2 has no record"),
        ("id,record,record\ndl1,a,b", "more than one column record"),
        ("ID,Record Hex,Record\ndl1,1.2E+5,a", "not hexadecimal"),
        ("id,record_hex,record\ndl1,0xff62,\u{fffd}a", "differ"),
        ("dl1,a", "no header"),
        ("id,record\n", "no corrections"),
        (r#"{"id": "dl1", "record": {}}"#, "line 1"),
    ] {
        assert!(
            read_corrections(text).is_err_and(|error| error.contains(complaint)),
            "{text:?}: {:?}",
            read_corrections(text)
        );
    }
}
