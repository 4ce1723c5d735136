//! The page on a phone, by the keyboard alone, and on paper.

use anyhow::Result;

use super::browser::Page;
use crate::{gluster, hang};

#[test]
fn a_phone_has_room_for_all_and_zooms_by_touch() -> Result<()> {
    let steps = [
        "width|390",
        "tap|#time .grid .area|0.4",
        "tap|.heat .area|0.9",
        "swipe|.heat .area|0.2|0.7",
        "scroll-right|#jobs .scroll",
        "click|[data-key='to/servers']",
    ];
    for [_, narrow, left, right, zoomed, scrolled, jumped] in
        Page::of(&[&gluster()], &[])?.visits(&steps)?
    {
        assert!(narrow.scroll_width <= narrow.width);
        for look in [left, right] {
            let tooltip = look.tooltip.expect("a tap gives values").r#box;
            assert!(
                tooltip.left >= 0.0 && tooltip.right <= look.width,
                "{tooltip:?}"
            );
        }
        assert!(zoomed.address.contains_key("from"));
        let jobs = scrolled.table("Jobs");
        assert!(jobs.r#box.left < 0.0 && jobs.first_cell.left >= 0.0);
        let top = jumped.sections["servers"].top;
        assert!(
            jumped.menu.bottom <= 0.0 && (0.0..50.0).contains(&top),
            "{top}"
        );
    }
    Ok(())
}

#[test]
fn the_keyboard_gives_values_selects_and_keeps_its_focus() -> Result<()> {
    let steps = [
        "tab|.heat .area",
        "press|ArrowRight|ArrowRight|ArrowRight",
        "press|Shift+ArrowRight|Shift+ArrowRight|Enter",
        "press|Escape",
        "tab|#time .legend button",
        "press|Enter",
        "tab|[data-key='Jobs/BYTES']",
        "press|Enter",
        "press|Enter",
    ];
    for [
        first,
        _,
        pointed,
        zoomed,
        cleared,
        _,
        hidden,
        _,
        falling,
        rising,
    ] in Page::of(&[&hang()], &[])?.visits(&steps)?
    {
        assert!(
            pointed.tooltip().starts_with("2026-12-31 08:53:2")
                && pointed.tooltip().contains("calls")
        );
        assert_eq!(pointed.cursors, 4);
        assert!(zoomed.text.contains("(3.00 s)") && !cleared.address.contains_key("from"));
        for look in [&zoomed, &cleared] {
            assert_eq!(look.focus.key.as_deref(), Some("Latency over time"));
        }
        let changed = first
            .charts
            .iter()
            .zip(&hidden.charts)
            .filter(|(a, b)| a.digest != b.digest);
        assert_eq!(
            Vec::from_iter(changed.map(|it| &it.0.title)),
            ["Throughput"]
        );
        for look in [falling, rising] {
            assert_eq!(look.table("Jobs").column("BYTES")[..2], ["18.1 MiB", "-"]);
            assert_eq!(look.focus.key.as_deref(), Some("Jobs/BYTES"));
        }
    }
    Ok(())
}

#[test]
fn nothing_is_cut_off_in_print() -> Result<()> {
    // The width of A4 within a browser's margins.
    let steps = ["width|718", "as-printed", "pdf|page.pdf"];
    for [first, _, printed, _] in Page::of(&[&gluster(), &hang()], &[])?.visits(&steps)? {
        assert_eq!(printed.charts.len(), first.charts.len());
        let charts = printed.charts.iter().map(|it| (&it.title, it.r#box));
        for (title, place) in charts.chain(printed.tables.iter().map(|it| (&it.title, it.r#box))) {
            assert!(
                place.left >= 0.0 && place.right <= printed.width,
                "{title}: {place:?}"
            );
        }
    }
    Ok(())
}
