import tracemalloc

import pytest
from jinja2 import Environment

from tflite_shim.generation.text import sandbox
from tflite_shim.generation.text.sandbox import BoundedTemplate

MESSAGES = [
    {"role": "system", "content": " Be brief. "},
    {"role": "user", "content": "<b>{{ 1 }} é"},
    {"role": "assistant", "content": "<think>\nhm\n</think>\n\nYes"},
]
USUAL = [
    "{% for m in messages %}\n  {% if loop.first %}!{% endif %}\n{{ m['content'] | trim + '.' }}{% endfor %}",
    "{% set ns = namespace(n=0, text='') %}{% for m in messages[::-1] %}{% set ns.n = ns.n + 1 %}"
    "{% set ns.text = ns.text ~ m.role %}{% if loop.index0 % 2 %}{% break %}{% endif %}{% endfor %}{{ ns.n, ns.text }}",
    "{{ messages[-1].content.split('</think>')[-1].lstrip('\\n') }}{{ messages[0].get('name', 'x').upper() }}",
    "{% macro show(m, end='.') %}{% for k, v in m | dictsort %}{{ k }}={{ v }}{{ end }}{% endfor %}{% endmacro %}"
    "{{ show(messages[1]) }}{{ show({'a': [1, (2,)]}, end=';') }}",
    "{{ messages | selectattr('role', 'equalto', 'user') | join(', ', 'content') | replace('b', 'ii') }}",
    "{{ messages | map(attribute='role') | map('upper') | list }}{{ '-'.join(['a', 'b']) }}{{ '=' * 3 }}{{ 2 ** 5 }}",
    "{{ '<{}|{x:>4}>'.format('a', x=1) }}{{ '%s %03d' % ('a', 5) }}{{ '%s' | format(1) }}{{ 'a\nb' | indent(2) }}",
    "{% if tools is defined or missing is not none and not missing %}{{ missing | default('none') }}{% endif %}",
    "{% set text | trim %} {{ messages | length }} {% endset %}{% filter upper %}a{{ text }}{% endfilter %}",
    "{% for i in range(messages | length, -1, -1) if i %}{{ loop.previtem }}{{ i if i > 1 }}{% else %}-{% endfor %}",
    "{% if false %}{{ 1 | unknown }}{% endif %}{{ 'role' in messages[0] }}{{ messages[0].items() | list }}",
]


@pytest.mark.parametrize("source", USUAL)
def test_templates_give_what_plain_jinja_gives(source):
    plain = Environment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    assert BoundedTemplate(source).render({"messages": MESSAGES}) == plain.from_string(source).render(messages=MESSAGES)


def test_what_transformers_and_minijinja_add():
    source = (
        "{% generation %}{{ messages[1] | tojson }}{%- endgeneration %}{{ strftime_now('%Y') | length }}"
        "{{ 'a b ' | rstrip | split(' ') | last }}{{ 'ab' is startingwith 'a' }}"
    )
    assert BoundedTemplate(source).render({"messages": MESSAGES}) == '{"role": "user", "content": "<b>{{ 1 }} é"}4bTrue'
    with pytest.raises(ValueError, match="failed: Roles must alternate"):
        BoundedTemplate("{{ raise_exception('Roles must alternate') }}").render({})


def test_a_long_conversation_is_within_the_limits():
    messages = [{"role": "user", "content": "x" * 2000}] * 1000
    source = "{% for m in messages %}{{ messages[loop.index0].content }}{{ messages | length % 10 }}{% endfor %}"
    assert len(BoundedTemplate(source).render({"messages": messages})) == 2001 * 1000


def doubling(first, step):
    return "{% set n = namespace(x=" + first + ") %}{% for _ in range(99) %}{% set n.x = " + step + " %}{% endfor %}"


BIG = "{% set big = 'a' * 500000 %}"
EXCESSIVE = [
    "{{ 'a' * 10 ** 10 }}",
    "{{ 10 ** 10 * [1] }}",
    "{{ 9 ** (9 ** 9) }}",
    "{{ '%999999999d' % 1 }}",
    "{{ '%(a)999999999d' % {'a': 1} }}",
    "{{ '%*d' % (999999999, 1) }}",
    "{{ '%.999999999f' | format(1.0) }}",
    "{{ '{a:x>999999999}'.format(a=1) }}",
    "{{ 'a\nb' | indent(999999999) }}",
    "{{ [[1]] | tojson(indent=999999999) }}",
    "{{ '%999999999d' is odd }}",
    "{{ (['a'] * 9999) | sort(attribute='0,' * 99999 ~ 0) }}",
    BIG + "{{ big.replace('a', big) }}",
    BIG + "{{ big | replace(new=big, old='') }}",
    BIG + "{{ big.join(big) }}",
    BIG + "{{ range(99999) | map('string') | join(big) }}",
    BIG + "{{ ([big] | map('replace', 'a', big) | list) }}",
    BIG + "{{ range(9999) | map('default', 1) | map('string') | map('replace', '1', big[:200000]) | list }}",
    BIG + "{{ ('{0}' * 99999).format(big) }}",
    BIG + "{{ ('a\n' * 99999) | indent(big) }}",
    BIG + "{{ range(9999) | list | tojson(separators=(big, '')) }}",
    BIG + "{{ big.strip('b' * 400000 + 'a') }}",
    BIG + "{% for _ in range(99999) %}{{ big }}{% endfor %}",
    BIG + "{% set x %}{% for _ in range(99999) %}{{ big }}{% endfor %}{% endset %}",
    "{% for _ in range(99999) %}{% for _ in range(99999) %}{% endfor %}{% endfor %}",
    "{% set r = range(99999) %}{% for _ in r %}{% for _ in r %}{% endfor %}{% endfor %}",
    "{% set r = range(30000) | list %}{{ r | select('in', r) | list }}",
    "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(50) }}",
    doubling("'a'", "n.x + n.x"),
    doubling("'a'", "n.x ~ n.x"),
    doubling("[]", "[n.x, n.x]"),
    doubling("1", "namespace(a=n.x, b=n.x)"),
    doubling("3", "n.x * n.x"),
    doubling("'\"'", "n.x | tojson"),
]


@pytest.mark.parametrize("source", EXCESSIVE)
def test_time_and_memory_are_bounded(source, monkeypatch):
    monkeypatch.setattr(sandbox, "CPU_SECONDS", 0.1)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="past a limit"):
            BoundedTemplate(source).render({})
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "source",
    [
        "{{ ''.__class__.__mro__ }}",
        "{{ '{0.__class__.__name__}'.format('') }}",
        "{{ '{:{}}'.format(1, '999999999') }}",
        "{{ range.__globals__.keys() }}",
        "{{ messages.append(1) }}",
        "{{ messages[0].clear() }}",
        "{{ 'a'.ljust(999999999) }}",
        "{{ (1).to_bytes(999999999, 'big') }}",
        "{{ 'a' | center(999999999) }}",
        "{{ lipsum(999999999) }}",
        "{{ range(10 ** 9) }}",
        "{% include 'pyproject.toml' %}",
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
        "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}",
        "{% if %}",
        "x" * (sandbox.LONGEST_SOURCE + 1),
    ],
    ids=lambda source: source[:40],
)
def test_the_rest_of_python_is_out_of_reach(source):
    with pytest.raises(ValueError, match="The chat template"):
        BoundedTemplate(source).render({"messages": MESSAGES})
