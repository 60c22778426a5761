//! `downpour shell`, on a terminal and with piped input.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::Sandbox;
use crate::terminal::{COLUMNS, CTRL_C, Terminal};

const UP: &str = "\x1b[A";
const CTRL_D: &str = "\x04";
const CTRL_L: &str = "\x0c";

const ORDERS: &str =
    r#"CREATE INPUT STREAM orders (city STRING, amount INT) SOURCE FileInput PROPERTIES (path = "orders.txt");"#;
const SALES: &str = "CREATE OUTPUT STREAM sales (city STRING, total LONG) SINK FileOutput PROPERTIES (path = 'sales'); \
    INSERT INTO sales SELECT city, sum(amount) FROM orders GROUP BY city;";

impl Terminal {
    fn open(sandbox: &Sandbox) -> Self {
        let terminal = Self::start(sandbox.command("shell"));
        terminal.shows_last("cql>");
        terminal
    }

    /// Types an entry on a cleared screen.
    #[track_caller]
    fn begin(&self, entry: &str) {
        self.press(&format!("~{CTRL_L}"));
        self.until("a cleared screen", |screen| screen == "cql> ~");
        self.press(&format!("\x7f{entry}\r"));
    }

    /// Returns the screen once the prompt is back.
    #[track_caller]
    fn enter(&self, entry: &str) -> String {
        self.begin(entry);
        self.shows_last("\ncql>")
    }

    #[track_caller]
    pub fn answers(&self, entry: &str, text: &str) {
        let screen = self.enter(entry);
        assert!(screen.split_once('\n').unwrap().1.contains(text), "no {text:?} in:\n{screen}");
    }

    #[track_caller]
    fn accepts(&self, entry: &str) {
        let screen = self.enter(entry);
        assert!(!screen.contains("error"), "{screen}");
    }
}

fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("orders.txt", "杭州,5\nOslo,1200\n,3\n杭州,7\n");
    sandbox
}

#[test]
fn a_select_over_several_lines_draws_a_table_that_lines_up_and_writes_no_output() {
    let sandbox = shop();
    let shell = Terminal::open(&sandbox);
    shell.accepts(ORDERS);
    shell.accepts(SALES);
    shell.accepts("CREATE INPUT STREAM unused (n INT) SOURCE FileInput PROPERTIES (path = 'missing.txt');");
    let screen = shell.enter("SELECT city, sum(amount), 'a;\\u001b[2J' AS note\rFROM orders GROUP BY city;");
    let expected = r"...> FROM orders GROUP BY city;
| city | sum(amount) | note        |
|------|-------------|-------------|
| 杭州 |           5 | a;\u{1b}[2J |
| Oslo |        1200 | a;\u{1b}[2J |
| NULL |           3 | a;\u{1b}[2J |
| 杭州 |          12 | a;\u{1b}[2J |
4 rows (read 4, late 0, bad 0)";
    assert!(screen.contains(expected), "{screen}");
    assert!(!sandbox.path("sales").exists() && !sandbox.path(".downpour").exists());
    shell.leave(CTRL_D);
}

#[test]
fn a_preview_shows_live_rows_until_ctrl_c() {
    let sandbox = shop();
    let shell = Terminal::open(&sandbox);
    shell.accepts(&ORDERS.replace(r#"txt")"#, r#"txt", follow = "true")"#));
    shell.begin("SELECT * FROM orders;");
    shell.shows_last("| 杭州 |      7 |");
    sandbox.append("orders.txt", "京,8\n");
    shell.shows_last("| 杭州 |      7 |\n| 京   |      8 |");
    sandbox.append("orders.txt", "Rome,many\n乌鲁木齐,9\n");
    shell.shows_last("| city     | amount |\n|----------|--------|\n| 乌鲁木齐 |      9 |");
    shell.press(CTRL_C);
    assert!(shell.shows_last("6 rows, stopped (read 7, late 0, bad 1)\ncql>").contains("orders.txt:6: "));

    shell.accepts("CREATE INPUT STREAM flood (n INT) SOURCE RandomGen;");
    shell.begin("SELECT n FROM flood;");
    shell.until("many rows", |screen| screen.matches('|').count() > 100);
    shell.press(CTRL_C);
    assert!(shell.shows_last("\ncql>").contains("rows, stopped"));
    shell.leave("exit\r");
}

#[test]
fn a_wrong_statement_is_refused_at_once_and_costs_nothing() {
    let sandbox = shop();
    let shell = Terminal::open(&sandbox);
    shell.accepts(ORDERS);
    shell.answers("INSERT INTO big SELECT amout FROM orders;", "did you mean \"amount\"?");
    shell.answers("SELECT city FORM orders;", "did you mean FROM?");
    shell.answers("SELECT city FROM order_s;", "did you mean \"orders\"?");
    shell.begin("SELECT abandoned");
    shell.shows_last("...>");
    shell.press(CTRL_C);
    shell.shows_last("\ncql>");
    assert_eq!(shell.enter("list").trim_end(), format!("cql> list\n{ORDERS}\ncql>"));

    shell.answers(&ORDERS.replace("orders.txt", "typo.txt"), "replaced \"orders\"");
    shell.answers("SELECT city FROM orders;", "typo.txt");
    shell.accepts("undo");
    shell.answers("SELECT amount + 1, *, amount * 2 FROM orders;", "| amount + 1 | city | amount | amount * 2 |");
    shell.answers("SELECT city FROM orders;", "4 rows");
    shell.accepts("reset");
    shell.answers("SELECT city FROM orders;", "there is no stream \"orders\"");
}

#[test]
fn a_script_is_explained_saved_loaded_and_submitted() {
    let sandbox = shop();
    let shell = Terminal::open(&sandbox);
    shell.answers("SET 'shop' = 'north'; GET 'shop';", "north");
    shell.accepts(ORDERS);
    shell.accepts(SALES);
    shell.answers("EXPLAIN APPLICATION shop;", "exactly once");
    shell.answers("EXPLAIN APPLICATION shop 'shop.cql';", "saved the plan in shop.cql");
    assert!(!sandbox.path("sales").exists());

    shell.accepts("reset");
    shell.answers("LOAD APPLICATION 'shop.cql';", "loaded 4 statements");
    shell.answers("SELECT amount FROM orders WHERE amount > 100;", "|   1200 |\n1 row ");
    shell.answers("SUBMIT APPLICATION shop;", "finished");
    let written: String = sandbox.files("sales").iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    assert_eq!(written, "杭州,5\nOslo,1200\n,3\n杭州,12\n");
    assert_eq!(shell.enter("list").trim_end(), "cql> list\ncql>");
}

#[test]
fn keywords_streams_and_columns_are_completed_and_coloured() {
    let sandbox = shop();
    let shell = Terminal::open(&sandbox);
    shell.accepts(&ORDERS.replace("city", "`城市`"));
    for (typed, completed) in [
        ("sele\t", "cql> SELECT"),
        (" amo\t", "SELECT amount"),
        (", orders.`\t", ", orders.`"),
        ("城\t", ", orders.`城市`"),
        (", 'x' FROM o\t", "ORDER"),
    ] {
        shell.press(typed);
        shell.shows(completed);
    }
    assert!(shell.shows("OUTPUT").rsplit_once("FROM o").unwrap().1.contains("orders"));

    let screen = shell.screen();
    let row = screen.rows(0, COLUMNS).position(|row| row.contains("SELECT amount")).unwrap() as u16;
    let colour = |letter| (5..COLUMNS).filter_map(|at| screen.cell(row, at)).find(|cell| cell.contents() == letter);
    let [keyword, name, string] = ["S", "a", "x"].map(|letter| colour(letter).unwrap().fgcolor());
    assert!(keyword != name && name != string && string != keyword, "{keyword:?} {name:?} {string:?}");
}

#[test]
fn history_keeps_whole_statements_for_the_next_shell_and_from_other_users() {
    let sandbox = shop();
    let first = Terminal::open(&sandbox);
    first.accepts("SET 'a' =\r'one';");
    first.accepts(" SET 'password' = 'not for the history';");
    first.leave(CTRL_D);

    let second = Terminal::open(&sandbox);
    second.press(UP);
    second.shows_last("cql> SET 'a' =\n...> 'one';");
    let history = fs::metadata(sandbox.path(".state/downpour/history")).unwrap();
    assert_eq!(history.permissions().mode() & 0o077, 0);
}

#[test]
fn a_select_reads_a_view_of_a_running_job() {
    let sandbox = shop();
    let view = "CREATE VIEW totals AS SELECT city, sum(amount) AS total FROM orders GROUP BY city;";
    sandbox.write("job.cql", format!("{ORDERS}{view}"));
    let mut job = sandbox.start("run job.cql --stay --listen 127.0.0.1:0");
    job.url();
    let select = "SELECT * FROM totals WHERE total > 3 ORDER BY total;";
    sandbox.write("select.cql", select);
    let table = "| city | total |\n|------|-------|\n| 杭州 |    12 |\n| Oslo |  1200 |\n";
    job.until("the totals", |_| (sandbox.shell("downpour shell < select.cql").stdout == table).then_some(()));
    Terminal::open(&sandbox).answers(select, table);
}

#[test]
fn piped_input_is_a_script() {
    let sandbox = shop();
    let script = format!("{ORDERS}\nSELECT amount FROM orders WHERE city = '${{city}}';");
    sandbox.write("script.cql", &script);
    assert_eq!(sandbox.shell("cat script.cql | downpour shell --set city=杭州").ok().stdout, "5\n7\n");
    sandbox.write("script.cql", script.replace("SELECT amount", "SELECT amout"));
    sandbox.shell("downpour shell --set city=x < script.cql").failed(2, &["shell:2:8: ", "did you mean \"amount\"?"]);
}
