"""Reads ISO text as days since 1970, by arithmetic, since each engine's own dates take other spellings."""

from string import digits

from riskdsl._export.sql.dialects import Dialect
from riskdsl._export.sql.steps import Steps
from riskdsl._export.sql.syntax import Sql, double, literal, sql
from riskdsl._ir.dates import SECONDS_A_DAY, TICKS_A_DAY

# Where each part starts in `2020-12-31 23:59:59`, and its length.
_PARTS = {"yyyy": (1, 4), "mm": (6, 2), "dd": (9, 2), "hh": (12, 2), "mi": (15, 2), "ss": (18, 2)}
_AFTER_MINUTES, _AFTER_SECONDS = 17, 20
_LONGEST_ENDING = 100
# From 1 March of the year 0 to 1970.
_DAYS_TO_EPOCH = 719_468


def _first_of_month(months: Sql) -> Sql:
    """`months` count from March of the year 0, so that a leap day ends its year."""
    return sql(
        "365 * years + FLOOR(years / 4) - FLOOR(years / 100) + FLOOR(years / 400) "
        "+ FLOOR((153 * (months - 12 * years) + 2) / 5) - epoch",
        years=sql("FLOOR(months / 12)", months=months),
        months=months,
        epoch=_DAYS_TO_EPOCH,
    )


def days(text: Sql, steps: Steps, dialect: Dialect) -> Sql:
    """NULL unless the text is a date."""

    def part(whole: Sql, start: int, length: int) -> Sql:
        return dialect.substring(whole, start, literal(length))

    padded = sql(
        "CASE WHEN LENGTH(text) = 10 THEN text || ' 00:00:00' WHEN after_minutes = ':' THEN text "
        "ELSE to_minutes || ':00' || zone END",
        text=text,
        after_minutes=part(text, _AFTER_MINUTES, 1),
        to_minutes=part(text, 1, _AFTER_MINUTES - 1),
        zone=part(text, _AFTER_MINUTES, _LONGEST_ENDING),
    )
    moment = steps.named(padded, "moment")
    ending = part(moment, _AFTER_SECONDS, _LONGEST_ENDING)
    zone = sql(
        "CASE WHEN ending LIKE '._%' THEN after_fraction ELSE ending END",
        ending=ending,
        after_fraction=dialect.ltrim(part(moment, _AFTER_SECONDS + 1, _LONGEST_ENDING), digits),
    )
    zone = sql(
        "CASE WHEN zone IN ('', 'Z') THEN '+0000' WHEN LENGTH(zone) = 3 THEN zone || '00' "
        "WHEN zone LIKE '___:__' THEN REPLACE(zone, ':', '') ELSE zone END",
        zone=steps.named(zone, "zone"),
    )
    zone = steps.named(zone, "zone")
    texts = {name: part(moment, *place) for name, place in _PARTS.items()}
    texts |= {"zone_hh": part(zone, 2, 2), "zone_mi": part(zone, 4, 2)}
    is_spelled = sql(
        "moment LIKE '____-__-_____:__:__%' AND between_them IN (' ', 'T') "
        "AND (zone LIKE '+____' OR zone LIKE '-____') AND LENGTH(others) = 1",
        moment=moment,
        between_them=part(moment, 11, 1),
        zone=zone,
        others=dialect.ltrim(sql(f"{' || '.join(texts)} || '.'", **texts), digits),
    )
    numbers = {
        name: steps.named(sql("CASE WHEN is_spelled THEN x END", is_spelled=is_spelled, x=double(part)), name)
        for name, part in texts.items()
    }
    months = sql("12 * yyyy + mm - 3", **numbers)
    first, following = (steps.named(_first_of_month(month), "first") for month in (months, sql("x + 1", x=months)))
    return sql(
        "CASE WHEN yyyy >= 1 AND mm BETWEEN 1 AND 12 AND dd BETWEEN 1 AND next_month - this_month "
        "AND hh < 24 AND mi < 60 AND ss < 60 AND zone_hh < 24 "
        "THEN this_month + dd - 1 + FLOOR((3600 * hh + 60 * mi + ss "
        "- CASE WHEN zone LIKE '-%' THEN -60 ELSE 60 END * (60 * zone_hh + zone_mi)) "
        "* ticks / seconds) / ticks END",
        **numbers,
        this_month=first,
        next_month=following,
        zone=zone,
        ticks=TICKS_A_DAY,
        seconds=SECONDS_A_DAY,
    )
