//! ParquetSerDe on random rows and on random damage.

use std::io::{self, Cursor, Read, Seek};

use fastrand::Rng;

use crate::harness::{Log, Stream, stream};

const COLUMNS: &str = "b BOOLEAN, i INT, d DOUBLE, m DECIMAL(6,2), x DECIMAL, s STRING, t TIME, ts TIMESTAMP";

fn random_rows(random: &mut Rng, count: usize) -> String {
    let row = |_| {
        let values = [
            random.bool().to_string(),
            random.i32(..).to_string(),
            random.f64().to_string(),
            format!("{}.{:02}", random.i16(-9999..=9999), random.u8(..100)),
            format!("{}e{}", random.i64(..), random.i8(..)),
            "é".repeat(random.usize(1..20)),
            format!("{}:{}:7", random.u8(..24), random.u8(..60)),
            random.i64(-1 << 44..1 << 44).to_string(),
        ];
        values.map(|value| if random.u8(..5) == 0 { String::new() } else { value }).join(",") + "\n"
    };
    (0..count).map(row).collect()
}

/// Row groups end at random.
fn write(parquet: &Stream, rows: &str, random: &mut Rng) -> Vec<u8> {
    let (container, mut file) = (parquet.format.container().unwrap(), tempfile::tempfile().unwrap());
    let (decoded, mut packed, mut ends) = (stream("CSVSerDe", COLUMNS, &[]).decode(rows), Vec::new(), vec![0]);
    assert_eq!(container.row_encoder().encode(&decoded.columns, decoded.rows, &mut packed, &mut ends), []);
    let mut writer = container.writer(file.try_clone().unwrap()).unwrap();
    for row in ends.windows(2) {
        writer.write(&packed[row[0] as usize..row[1] as usize]).unwrap();
        if random.u8(..20) == 0 {
            writer.release().unwrap();
        }
    }
    writer.finish().unwrap();
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    bytes
}

fn read(parquet: &Stream, file: &[u8], rows_read: u64) -> io::Result<Log> {
    let mut reader = parquet.format.container().unwrap().reader(Box::new(Cursor::new(file.to_vec())), rows_read)?;
    let (mut decoder, mut log) = (parquet.decoder(), Log::default());
    while let Some((chunk, rows)) = reader.next_chunk()? {
        parquet.log(&mut *decoder, Some(chunk), &mut log);
        assert_eq!(rows, rows_read + log.lines);
    }
    Ok(log)
}

#[test]
fn random_rows_come_back_from_any_position() {
    for seed in 0..10 {
        let (random, parquet) = (&mut Rng::with_seed(seed), stream("ParquetSerDe", COLUMNS, &[]));
        let (rows, skipped) = (random_rows(random, 60), random.usize(0..=60));
        let log = read(&parquet, &write(&parquet, &rows, random), skipped as u64).unwrap();
        let found: Vec<String> = log.outcomes.into_iter().map(|outcome| outcome.row.unwrap()).collect();
        assert_eq!(found, stream("CSVSerDe", COLUMNS, &[]).read(&rows)[skipped..], "seed {seed}");
    }
}

#[test]
fn damage_fails_the_file_or_leaves_every_row_accounted_for() {
    let (random, parquet) = (&mut Rng::with_seed(1), stream("ParquetSerDe", COLUMNS, &[("compression", "none")]));
    let rows = random_rows(random, 8);
    let (whole, mut refused, mut spoilt) = (write(&parquet, &rows, random), 0, 0);
    for round in 0..600 {
        let mut file = whole.clone();
        file[random.usize(..whole.len())] = random.u8(..);
        match read(&parquet, &file, 0) {
            Ok(log) => {
                assert_eq!(log.outcomes.len(), 8, "round {round}");
                spoilt += usize::from(log.outcomes.iter().any(|outcome| outcome.row.is_err()));
            }
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 20 && spoilt > 20, "{refused} files were refused and {spoilt} had bad rows");
}
