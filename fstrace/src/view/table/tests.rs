use super::CellValue::{Count, Duration, Empty, Rate, Share, Size, Worded};
use super::*;

fn sorted(align: Align, cells: &[CellValue]) -> Vec<usize> {
    let mut table = match align {
        Align::Left => Columns::new().left("A", CellValue::clone),
        Align::Right => Columns::new().right("A", CellValue::clone),
    }
    .table(cells);
    table.sort(0);
    table.rows.iter().map(|row| row.item).collect()
}

#[test]
fn figures_keep_their_order_in_every_unit() {
    for figure in [Duration, Size, Count] {
        let cells: Vec<_> = (0..63).map(|power| figure(1 << power)).collect();
        assert_eq!(sorted(Align::Right, &cells), Vec::from_iter((0..63).rev()));
    }
}

#[test]
fn figures_that_read_alike_sort_by_their_values_and_empty_cells_come_last() {
    for (less, more) in [
        (Duration(1_000_001), Duration(1_000_002)),
        (Rate(0.001), Rate(0.002)),
        (Share(0.0001), Share(0.0002)),
    ] {
        assert_eq!(less.text(), more.text());
        assert_eq!(sorted(Align::Right, &[Empty, less, more]), [2, 1, 0]);
    }
    let cells = [Duration(1), Worded(2e6, ">=2.00 ms".into()), Duration(9000)];
    assert_eq!(sorted(Align::Right, &cells), [1, 2, 0]);
}

#[test]
fn ids_sort_as_numbers_after_other_names() {
    let cells = ["10", "b", "9", "a"].map(|name| name.to_owned().into());
    assert_eq!(sorted(Align::Left, &cells), [3, 1, 2, 0]);
}

#[test]
fn text_and_cells_have_the_same_columns_and_users_text_stays_text() {
    let columns = Columns::<(&str, u64)>::new()
        .left("NAME", |it| it.0.to_owned())
        .right("NONE", |_| Empty)
        .optional()
        .right("UNWANTED", |it| Count(it.1))
        .only_if(false)
        .right("SIZE", |it| Size(it.1))
        .left("ERRORS", |it| Worded(1.0, it.0.to_owned()));
    let items = [("\x1b[2J", 2048), ("b", 1)];
    let mut out = Vec::new();
    columns.write(&mut out, &items).unwrap();
    let expected = "\
NAME         SIZE  ERRORS
\\x1b[2J  2.00 KiB  \\x1b[2J
b             1 B  b
";
    assert_eq!(String::from_utf8(out).unwrap(), expected);
    let mut table = columns.table(&items);
    let names: Vec<_> = table.headings.iter().map(|it| &it.name).collect();
    assert_eq!(names, ["NAME", "SIZE", "ERRORS"]);
    table.filter("00 kib");
    assert_eq!(Vec::from_iter(table.rows.iter().map(|it| it.item)), [0]);
}
