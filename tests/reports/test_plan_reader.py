from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest

from monitor.errors import UserError
from monitor.reports import Calendar, ChannelCalendars, PlanOptions, read_mapping, read_plan
from monitor.reports.plans.cells import parse_length, parse_rate
from monitor.reports.plans.weekdays import parse_weekdays
from monitor.zones import parse_zone

LONDON = Calendar(parse_zone("Europe/London"))
FROM_SIX = Calendar(LONDON.zone, timedelta(hours=6))


def read_file(path, calendar=LONDON, **options):
    options = PlanOptions(ChannelCalendars({}, calendar), **options)
    return read_plan(path, options, today=date(2026, 12, 20))


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, calendar=LONDON, **options):
        path = tmp_path / "plan.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_file(path, calendar, **options)

    return read_text


def format_time(time, layout):
    return format(Calendar().to_datetime(time), layout)


def format_bookings(plan):
    assert not plan.errors
    return [
        f"{format_time(each.windows[0].start, '%Y-%m-%d %H:%M:%S')} {each.channel} {each.clip}"
        for each in plan.bookings
    ]


def format_windows(plan):
    assert not plan.errors
    return [
        f"{format_time(start, '%d %H:%M')} to {format_time(end, '%d %H:%M')}"
        for booking in plan.bookings
        for start, end in booking.windows
    ]


def list_flights(plan):
    assert not plan.errors
    return [
        (each.ordered, [int(format_time(start, "%d")) for start, _ in each.windows])
        for each in plan.bookings
    ]


def build_csv(*times):
    return "time,channel,clip\n" + "".join(f'"{each}",news,cola\n' for each in times)


@pytest.mark.parametrize(
    "typed",
    [
        "2026-07-14 20:15",
        "2026-07-14T19:15:00Z",
        "2026-07-14 21:15:00+02:00",
        "2026-07-14 15:15 -0400",
        "2026-07-14 15:15 -04:00",
        "2026-07-14 15:15:00-04:00",
        "2026-07-14T15:15-04:00",
        "2026-07-14 15:15 UTC-04:00",
        "2026/07/14 20:15:00:12",
        "20260714 20h15",
        "14/07/2026 20:15",
        "7/14/26 8:15 PM",
        "14.07.2026 20:15:00,0",
        "Tue, 14 Jul 2026 19:15:00 GMT",
        "July 14, 2026, 8:15 p.m.",
        "14-Jul-26 20:15",
        "46217.84375",
    ],
)
def test_timestamp_spellings(read_text, typed):
    assert format_bookings(read_text(build_csv(typed))) == ["2026-07-14 19:15:00 news cola"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffTime,Channel,Clip\r\n2026-01-14 20:15,news,cola\r\n",
        "sep=;\nJan\n\nClip ;Notes;Station;Air_Time;\rcola;a, b; news ;2026-01-14 20:15;\n;;;;\n",
        "Date\tTime\tChannel\tISCI\n14/01/2026\t20:15\tnews\tcola\nDate\tTime\tChannel\tISCI\n",
        'time, channel, clip, time zone\n"2026-01-14 15:15", "news", cola, America/New_York\n  \n',
        "time,channel,clip,rate\n2026-01-14 20:15,news,cola,90\n,Subtotal:,,90\nTotal,,,90\n",
    ],
)
def test_one_schedule_saved_in_many_ways(read_text, saved):
    assert format_bookings(read_text(saved)) == ["2026-01-14 20:15:00 news cola"]


def test_noon_and_midnight(read_text):
    assert format_bookings(read_text(build_csv("2026-01-14 12:05 AM", "2026-01-14 12:05 PM"))) == [
        "2026-01-14 00:05:00 news cola",
        "2026-01-14 12:05:00 news cola",
    ]


def test_a_broadcast_day_runs_past_midnight_and_over_a_clock_change(read_text):
    plan = read_text(build_csv("2026-03-28 27:30"))
    assert format_bookings(plan) == ["2026-03-29 02:30:00 news cola"]


@pytest.mark.parametrize(
    "cells",
    [
        *("2026-01-14,25:30,", "2026-01-14,01:30,", "2026-01-14,02:30,Europe/Paris"),
        *("2026-01-14,02:30+0100,", "2026-01-14,00:30-0100,"),
        *(",2026-01-15 01:30,", ",2026-01-15T01:30Z,"),
    ],
)
def test_day_start_moves_a_time_of_day_but_not_a_timestamp(read_text, cells):
    plan = read_text(f"date,time,time zone,channel,clip\n{cells},news,cola", FROM_SIX)
    assert format_bookings(plan) == ["2026-01-15 01:30:00 news cola"]


def test_any_row_or_the_option_settles_the_order_of_dates(read_text):
    inferred = read_text(build_csv("02/01/2026 10:00", "02/13/2026 10:00"))
    assert format_bookings(inferred)[0].startswith("2026-02-01")
    explicit = read_text(build_csv("02/01/2026 10:00"), date_order="dmy")
    assert format_bookings(explicit)[0].startswith("2026-01-02")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (build_csv("02/02/2026 10:00", "03/04/2026 10:00"), "line 3.*ambiguous.*--date-order dmy"),
        (build_csv("13/01/2026 10:00", "01/13/2026 10:00"), "line 3.*order of the others"),
        (build_csv("2026-10-25 01:30"), r"ambiguous in Europe/London.*\+0100.*\+0000"),
        (build_csv("2026-03-29 01:30"), "does not exist"),
        (build_csv("2026-02-30 10:00"), "cannot read the date"),
        (build_csv("2026-13-02 10:00"), "cannot read the date"),
        (build_csv("Mar 14 10:00"), "cannot read the date"),
        (build_csv("2026-03-14"), "cannot read the time"),
        (build_csv("46217"), "cannot read the time"),
        (build_csv("2026-03-14 10:00 EST"), "cannot read the time"),
        (build_csv("20:15"), "has no date"),
        ("time,channel,clip\n2026-03-14 10:00,,cola", "line 2: the channel is empty"),
        ("time,channel,clip\n2026-03-14 10:00,news,cola, light", "line 2: more cells"),
        ("time,channel,clip,clip\n", "two columns"),
        ("time,channel\n", "no header row with the columns time, channel, clip"),
        ("", "no header row"),
        ('time,channel,clip,x\n2026-03-14 10:00,a,b,"\n2026-03-14 11:00,a,b', "line 2.*quotation"),
        (b"time,channel,clip\n2026-03-14 10:00,a,caf\xe9", "line 2: not UTF-8"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_cause(read_text, text, message):
    with pytest.raises(UserError, match=message):
        read_text(text)


def test_a_workbook_with_typed_cells_and_a_sheet_a_day(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes for the desk"])
    sheets = {
        "Wednesday": [date(2026, 1, 14), time(20, 15), "news", 1234],
        "Thursday": [datetime(2026, 1, 15), timedelta(hours=25, minutes=30), "news", 1234.0],
        "Friday": [date(2026, 1, 16), datetime(1900, 1, 1, 1, 30), "news", "007"],
        "Draft": [date(2026, 1, 17), time(9), "news", "cola"],
    }
    for title, row in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.append(["Date", "Time", "Channel", "Clip"])
        sheet.append(row)
    workbook["Draft"].sheet_state = "hidden"
    workbook.save(tmp_path / "week.XLSX")
    assert format_bookings(read_file(tmp_path / "week.XLSX", LONDON)) == [
        "2026-01-14 20:15:00 news 1234",
        "2026-01-16 01:30:00 news 1234",
        "2026-01-17 01:30:00 news 007",
    ]


def test_a_damaged_workbook_is_named(tmp_path):
    (tmp_path / "week.xlsx").write_text("time,channel,clip")
    with pytest.raises(UserError, match=r"week\.xlsx: not a readable XLSX"):
        read_file(tmp_path / "week.xlsx", LONDON)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, "05 06:00 to 05 09:00") for text in ("06:00-09:00", "6:00A-9:00A", "6-9a")),
        *((text, "05 06:00 to 05 09:00") for text in ("0600-0900", "6 am – 9 am", "6a to 9")),
        *((text, "05 06:00 to 05 09:00") for text in ("06:00 -09:00", "06:00:00-08:59:59")),
        *((text, "05 06:00 to 05 09:00") for text in ("2027-01-05 06:00-09:00", "06.00-09.00")),
        ("Tu 01:00-04:00 -05:00", "05 06:00 to 05 09:00"),
        ("12:00P-12:02P", "05 12:00 to 05 12:02"),
        ("11p-1a", "05 23:00 to 06 01:00"),
        ("11-1p", "05 11:00 to 05 13:00"),
        ("12n-12m", "05 12:00 to 06 00:00"),
        ("7p-midnight", "05 19:00 to 06 00:00"),
        ("23:00-25:00", "05 23:00 to 06 01:00"),
        ("6a-6a", "05 06:00 to 06 06:00"),
    ],
)
def test_window_spellings(read_text, text, expected):
    plan = read_text(f"date,time,channel,clip\n2027-01-05,{text},news,cola")
    assert format_windows(plan) == [expected]


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("Date,Start,End", "2027-01-05,18:00,21:00", "05 18:00 to 05 21:00"),
        ("Date,Time,AM/PM", "2027-01-05,6:00-9:00,PM", "05 18:00 to 05 21:00"),
        ("Date,From,AM/PM,To,AM/PM", "2027-01-05,11:00,AM,1:00,PM", "05 11:00 to 05 13:00"),
        ("Date,From,AM/PM,To,AM/PM", "2027-01-05,6,AM,9,PM", "05 06:00 to 05 21:00"),
        ("Date,Time,AM/PM", "2027-01-05,8:15,PM", "05 20:15 to 05 20:15"),
        ("Start,End", "2027-01-05 18:00,2027-01-07 09:00", "05 18:00 to 07 09:00"),
        ("Start,End,Time", "2027-01-05,2027-01-05,6p-9p", "05 18:00 to 05 21:00"),
        ("Date,Day,Time", "2027-01-05,Dienstag,0.75", "05 18:00 to 05 18:00"),
    ],
)
def test_windows_over_several_columns(read_text, headings, cells, expected):
    assert format_windows(read_text(f"{headings},channel,clip\n{cells},news,cola")) == [expected]


def test_day_start_moves_only_a_window_that_ends_by_it(read_text):
    rows = "".join(f"2027-01-05,{window},news,cola\n" for window in ("1a-6a", "5a-9a"))
    plan = read_text(f"date,time,channel,clip\n{rows}", FROM_SIX)
    assert format_windows(plan) == ["06 01:00 to 06 06:00", "05 05:00 to 05 09:00"]


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("Dates,Days,Spots", "2027-01-04 - 2027-01-10,Mo-Fr,3", [(3, [4, 5, 6, 7, 8])]),
        ("Start Date,End Date,Days,# Spots", "1/4/27,1/13/27,M-W----,3", [(3, [4, 6, 11, 13])]),
        ("Flight,Days,Spots/Wk", "1/4-1/17/2027,Sa-Su,2", [(2, [9, 10]), (2, [16, 17])]),
        ("Dates,Spots", "4-5 Jan 2027,2/day", [(2, [4]), (2, [5])]),
        ("Dates,Spots", '"Jan 11-12, 2027",2', [(2, [11, 12])]),
        ("Dates,Spots", "31 Dec - 1 Jan 2027,2", [(2, [31, 1])]),
        ("Week of,Days,Spots", "2027-01-04,TuTh,4", [(4, [5, 7])]),
        ("Week of,M,T,W,T,F,S,S,Total", "2027-01-04,1,,,2,,,3,6", [(1, [4]), (2, [7]), (3, [10])]),
        ("Week of,Mon,Tue,Wed,Spots", "2027-01-04,X,,X,5", [(5, [4, 6])]),
        ("Days,Jan 4,Jan 11,Jan 18,Spots", "Mo-Tu,2,,3,5", [(2, [4, 5]), (3, [18, 19])]),
        ("Days,W/E 2027-01-10", "Sa,2", [(2, [9])]),
        ("Mon 1/11/27,Wed 1/13/27", "2,1", [(2, [11]), (1, [13])]),
        ("Date,Spots", "2027-01-04,0", []),
    ],
)
def test_flights(read_text, headings, cells, expected):
    plan = read_text(f"time,channel,clip,{headings}\n6a-9a,news,cola,{cells}")
    assert list_flights(plan) == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ("M-F|Mon - Fri|MTWTF|MTWTF--|MTuWThF|weekdays|1111100|Monday to Friday", {0, 1, 2, 3, 4}),
        ("M,W,F|MWF|M-W-F--|M-W-F|Mo/We/Fr|1-3-5--", {0, 2, 4}),
        ("Sa-Su|S-S|SS|-----SS|Sat & Sun", {5, 6}),
        ("Fr-Mo|M, F-Su", {4, 5, 6, 0}),
        ("SMTWTFS|daily|M-Su", set(range(7))),
    ],
)
def test_weekday_spellings(texts, expected):
    assert {text: parse_weekdays(text) for text in texts.split("|")} == dict.fromkeys(
        texts.split("|"), expected
    )


def test_spreadsheet_number_formats_change_no_order_or_count(read_text):
    rows = ('"4,471","1,200"', "4471.0,1200.0", "4\xa0471,1\xa0200", "4471,1.200")
    plan = read_text(
        "time,channel,clip,order,spots" + "".join(f"\n2027-01-05 6a-9a,a,b,{row}" for row in rows)
    )
    assert [(each.order, each.ordered) for each in plan.bookings] == [("4471", 1200)] * 4


def test_amount_and_length_spellings():
    amounts = ("1200.50", "$1,200.50", "1.200,50 €", "1 200,5", "CHF 1'200.50", "1.2005E+03")
    assert set(map(parse_rate, amounts)) == {Decimal("1200.5")}
    assert (parse_rate("1,200"), parse_rate("N/C")) == (1200, 0)
    lengths = ("30", ":30", "0:30", "30s", "30 sec", '30"', "00:00:30", "00:00:30:00")
    assert set(map(parse_length, lengths)) == {30}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("2027-01-05,TBD,,,1", "cannot read the time 'TBD'"),
        ("TBD,6a-9a,,,1", "cannot read the date 'TBD'"),
        ("2027-01-05,6a-9a,,,TBD", "cannot read the spot count"),
        ("2027-01-05,6a-9a,,,", "the spot count is empty"),
        ("2027-01-05,11:00-1:00,PM,,1", "either end"),
        ("2027-01-05,6a-9a,,Wed,1", "none of the row's days"),
        ("2027-01-04..2027-01-10,6a-9a,,M-S,1", "ambiguous"),
        ("2027-01-04..2127-01-10,6a-9a,,,1", "expected 1 to 1,000 days"),
    ],
)
def test_an_unreadable_row_is_named_and_the_rest_is_read(read_text, cells, message):
    rows = f"news,cola,{cells}\nnews,cola,2027-01-05,6a-9a,,,2"
    plan = read_text(f"channel,clip,date,time,am/pm,days,spots\n{rows}")
    assert [booking.line for booking in plan.bookings] == [3]
    (error,) = plan.errors
    assert "line 2" in error and message in error


def test_a_mapping_translates_headings_stations_and_codes(read_text, tmp_path):
    path = tmp_path / "mapping.yaml"
    path.write_text(
        "columns: {Sendezeit: time, Time: ignore}\nchannels: {NO: news}\nclips: {007: cola}"
    )
    text = "Time,Sendezeit,Station,ISCI\nearly,2027-01-05 06:00,no,007 (60%) / bank (40%)"
    (booking,) = read_text(text, mapping=read_mapping(path)).bookings
    assert (booking.channel, booking.clips) == ("news", ("cola", "bank"))
    path.write_text("columns: {Sendezeit: tiem}")
    with pytest.raises(UserError, match="'tiem' is not one of"):
        read_mapping(path)


def test_merged_cells_empty_rows_and_a_worksheet_with_an_unknown_heading(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append(["Station", "Time", "ISCI", datetime(2027, 1, 4), datetime(2027, 1, 5)])
    sheet.append(["news", "6a-9a", "cola", 2, None])
    sheet.append([None, "6p-9p", "cola", None, 1])
    sheet.merge_cells("A2:A3")
    sheet.cell(1_048_576, 1).number_format = "dd/mm/yyyy"
    workbook.create_sheet("week 2").append(["Station", "Time", "Clip name"])
    workbook.save(tmp_path / "plan.xlsx")
    plan = read_file(tmp_path / "plan.xlsx")
    assert "'week 2'" in plan.errors.pop()
    assert list_flights(plan) == [(2, [4]), (1, [5])]


def test_a_date_cell_is_midnight_only_among_timestamps(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Scheduled", "Channel", "Clip"])
    workbook.active.append([datetime(2027, 1, 5), "news", "cola"])
    workbook.save(tmp_path / "plan.xlsx")
    with pytest.raises(UserError, match="cannot read the time"):
        read_file(tmp_path / "plan.xlsx")
    workbook.active.append([datetime(2027, 1, 5, 6), "news", "cola"])
    workbook.save(tmp_path / "plan.xlsx")
    assert format_bookings(read_file(tmp_path / "plan.xlsx"))[0].startswith("2027-01-05 00:00")
