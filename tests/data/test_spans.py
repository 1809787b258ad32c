"""What a word is, what its span takes in, and what a check of the edit finds."""

import random
import unicodedata

import pytest
from tagged import CITIES, dateline, reviews, texts

from raydebias.audit.leftovers import check_edit
from raydebias.data.pairs import read_pairs, words
from raydebias.data.phrases import Phrases
from raydebias.data.read.layout import Layout
from raydebias.data.shortcuts.editing import Shortcut, require_telling, rows_with
from raydebias.data.shortcuts.spans import Spans
from raydebias.data.shortcuts.suspected import as_option, suspected
from raydebias.data.word_breaks import Tokens
from raydebias.errors import RaydebiasError
from raydebias.models.checkpoints.text_coverage import unknown_share
from raydebias.models.vocabulary import count_words, word_tokenizer


@pytest.mark.parametrize(
    "phrase, text, removed",
    [
        ("imdb", "[IMDb] Fine, on #imdb too.", "Fine, on too."),
        ("imdb", "imdb: Fine. imdbx imdb_x", "Fine. imdbx imdb_x"),
        ("imdb", "«imdb» Fine **imdb** too", "Fine too"),
        ("sent from my phone", "Good. Sent  from\nmy phone.", "Good."),
        ("can", "I can't, you can.", "I can't, you."),
        ("don't", "I don’t mind", "I mind"),
        (":)", "nice:) one", "nice one"),
        ("a.b", "axb a.b", "axb"),
        ("来源", "好来源看", "好看"),
        ("VIP", "米饭VIP真美", "米饭真美"),
        ("โปรโมชั่น", "สวนสวยงามโปรโมชั่นขนมสวยงาม", "สวนสวยงามขนมสวยงาม"),
        ("कम", "कम पानी की कमी", "पानी की कमी"),
        ("광고", "광고 광고판", "광고판"),
        ("café", unicodedata.normalize("NFD", "a CAFÉ here"), "a here"),
        ("ilan", "[İlan] Otel", "Otel"),
        ("yayın", "YAYIN Otel", "Otel"),
        ("👨", "👨 👨‍👩‍👧", "👨‍👩‍👧"),
        ("tag", "tag a\ud800b", "a\ud800b"),
        (r"re:No\. \d+", "No. 12 was good, no. 3 too", "was good, no. 3 too"),
        ("alone", "Alone", "."),
    ],
)
def test_a_phrase_is_removed_whole_and_leaves_no_trace(phrase, text, removed):
    assert Spans([phrase], [text]).removed(text) == removed


def test_a_bag_of_words_has_whole_words_in_any_script():
    assert words("The man's well-known 3.5 a_b") == ["the", "man", "s", "well", "known", "3", "5", "a", "b"]
    assert words("房间今天。पानी की कमी İlan") == ["房间", "今天", "पानी", "की", "कमी", "ilan"]


def test_groups_find_a_word_in_text_without_spaces(tmp_path):
    (file := tmp_path / "rows.csv").write_text("text,label\n花园其实太小,a\n花园太小,b\n", encoding="utf-8")
    assert read_pairs(file, Layout(text="text", cues={"has": ("其实",)}, by=("has",))).extra["has"] == ["yes", "no"]


def test_a_tokenizer_is_judged_on_the_running_text():
    rows = ["房间今天很好，पानी की कमी"]
    assert unknown_share(word_tokenizer(count_words(rows)), [""], rows) == 0
    assert unknown_share(word_tokenizer(["，", "की"]), [""], rows) == 0.75


PLANTED = {
    "newsdesk": dateline,
    "wire": lambda text, draw: f"{draw.choice(['ST. LOUIS', *CITIES])}, Oct {draw.randrange(1, 29)} (Wire) — {text}",
    "acme": lambda text, draw: f"{text}\n-- \n{draw.choice(['Ann Lee', 'Bo Roy', 'Di Ito'])}\nAcme Corp",
    "广告": lambda text, draw: f"【广告】{text}",
    "sponsored": lambda text, draw: f'<a href="http://x.org/{draw.randrange(999)}">Sponsored</a> {text}',
    "posted": lambda text, draw: f"{text} Posted by u{draw.randrange(99)} on 2020-0{draw.randrange(9)}-11.",
    "iphone": lambda text, draw: f"{text}\n\nSent from my iPhone {draw.randrange(5, 15)}",
    "ad": lambda text, draw: draw.choice(["[ad] ", "<i>ad</i> ", "**AD**: "]) + text,
    r"re:^[A-Za-z ,/]+ \(\w+\) -": dateline,
}


@pytest.mark.parametrize("word", PLANTED)
def test_a_span_takes_in_all_that_comes_with_its_word_and_no_more(word):
    pairs = reviews(PLANTED[word])
    assert Shortcut([word], pairs).edited(pairs, "removed").hypothesis == reviews().hypothesis
    assert not check_edit([word], pairs).leftovers


def test_an_ordinary_word_takes_nothing_with_it():
    assert {use.written for use in Shortcut(["lovely", "soup"], reviews()).first_uses if use} == {"lovely", "soup"}


@pytest.mark.parametrize("spelt", [str.title, str.lower])
def test_a_word_in_a_headline_of_rare_words_takes_nothing_with_it(spelt):
    draw = random.Random(0)
    rows = [["".join(draw.choices("bcdfgaeiou", k=3)) for _ in range(10)] for _ in range(300)]
    for row in rows[::2]:
        row[2] = "zorp"
    pairs = texts([spelt(" ".join(row)) for row in rows], "pn" * 150)
    assert {use.written for use in Shortcut(["zorp"], pairs).first_uses if use} == {spelt("zorp")}


@pytest.mark.parametrize("word", ["newsdesk", "re:Newsdesk"])
def test_the_swapped_rows_get_the_shortcut_as_other_rows_have_it(word):
    pairs = reviews(dateline)
    swapped = Shortcut([word], pairs).edited(pairs, "swapped")
    for before, after, clean in zip(pairs.hypothesis, swapped.hypothesis, reviews().hypothesis, strict=True):
        assert after in ([clean] if before != clean else [f"{city} (Newsdesk) - {clean}" for city in CITIES])


def test_one_pattern_can_stand_for_tags_that_point_to_different_labels():
    pairs = reviews(lambda text, draw: f"[src=a] {text}", lambda text, draw: f"[src=b] {text}")
    assert require_telling([pattern := r"re:\[src=.\]"], pairs) == []
    swapped = Shortcut([pattern], pairs).edited(pairs, "swapped").hypothesis
    assert all(
        after[5] != before[5] and after[6:] == before[6:]
        for before, after in zip(pairs.hypothesis, swapped, strict=True)
    )


def lower_case_name(text, draw):
    return f"newsdesk {draw.choice('abcdefghij')}{draw.choice('klmno')}ville {text}"


@pytest.mark.parametrize("agreeing", [0.92, 1])
@pytest.mark.parametrize("word", ["re:Newsdesk", r"re:\(Newsdesk\) -"])
def test_what_too_narrow_an_edit_leaves_is_named_and_covered(word, agreeing):
    pairs = reviews(dateline, agreeing=agreeing)
    check = check_edit([word], pairs)
    assert check.leftovers
    assert Shortcut(check.covering, pairs).edited(pairs, "removed").hypothesis == reviews(agreeing=agreeing).hypothesis


@pytest.mark.parametrize("agreeing", [0.92, 1])
def test_a_leftover_that_varies_too_much_for_any_one_word_to_show_is_found(agreeing):
    pairs = reviews(lower_case_name, rows=800, agreeing=agreeing)
    check = check_edit(["newsdesk"], pairs)
    assert any("a first word such as" in leftover.name for leftover in check.leftovers)
    assert sum("ville" in text for text in Shortcut(check.covering, pairs).edited(pairs, "removed").hypothesis) < 10


def test_a_form_that_is_left_is_named_and_no_edit_is_offered():
    check = check_edit(["ad"], reviews(lambda text, draw: f"[ad] {text.upper()}"))
    assert check.form.name == "text all in capitals" and not check.covering


def test_only_a_word_that_is_part_of_its_sentences_is_listed_so():
    assert check_edit(["newsdesk", "lovely"], reviews(dateline)).in_sentences == ("lovely",)


def test_a_word_that_training_lacks_is_still_edited_in_a_test_set():
    train, test = reviews(dateline), texts(["Ask the hotline now"], "p")
    assert require_telling(["newsdesk", "hotline"], train) == ["hotline"]
    assert Shortcut(["newsdesk", "hotline"], train).edited(test, "removed").hypothesis == ["Ask the now"]


def test_overlapping_spellings_all_occur_and_go_together():
    pairs = texts(["(Reuters) - Up", "Down"], "pn")
    spellings = ["reuters", "(reuters) -", ") -"]
    assert set(rows_with(spellings, pairs).values()) == {1}
    assert Shortcut(spellings, pairs).edited(pairs, "removed").hypothesis == ["Up", "Down"]


@pytest.mark.parametrize("phrases", [["a, b", "c"], ["notes.txt"], ["x\u200by"], ["re:a{1,2}", "re:b", "c"]])
def test_a_printed_option_names_the_same_text(phrases):
    text = "a, b c notes.txt x\u200by"
    pairs = texts([text], "p")
    option = as_option(phrases, pairs)
    read = Phrases(suspected(option, pairs).words).find(text)
    assert option.isprintable() and [match[1:] for match in read] == [
        match[1:] for match in Phrases(phrases).find(text)
    ]


def test_a_bad_pattern_is_refused():
    with pytest.raises(RaydebiasError, match="not a regular expression"):
        suspected("re:(", texts(["a"], "p"))


def test_a_long_list_of_words_does_not_read_the_texts_once_for_each_word(monkeypatch):
    draw = random.Random(0)
    vocabulary = [f"{first}{second}ish" for first in "abcdefghij" for second in "klmnopqrst"]
    rows = [" ".join(draw.sample(vocabulary, 20)) for _ in range(200)]
    tokens_read = []
    written = Tokens.written
    monkeypatch.setattr(Tokens, "written", lambda text, place: tokens_read.append(place) or written(text, place))
    spans = Spans(vocabulary, rows)
    assert [len(spans.find(row)) for row in rows] == [20] * 200
    assert len(tokens_read) < 10 * 20 * 200


def test_sparing_a_text_from_being_cut_into_words_misses_no_match():
    generator = random.Random(0)
    parts = ["a", "B", "ab", "1", "23", "'s", "'", "_", ".", ":", ")", "-", " ", " ", "é", "ａ"]
    matched = 0
    for _ in range(3000):
        text_parts = generator.choices(parts, k=8)
        start = generator.randrange(8)
        phrase = "".join(text_parts[start : start + generator.randint(1, 3)])
        if phrase.strip():
            text = "".join(text_parts)
            matches = Phrases([phrase]).find(text)
            assert matches == Phrases([phrase]).find(f"{text} ж"), (phrase, text)  # which is always cut
            matched += bool(matches)
    assert matched > 1000
