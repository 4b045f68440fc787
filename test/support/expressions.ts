import fc from "fast-check";
import { jsonText } from "./steps.js";

// Generators of JSONata expressions, and of records for them.

const oneOf = (texts) => fc.constantFrom(...texts);
const words = (text) => oneOf(text.split(" "));
const often = (weight, arbitrary) => ({ weight, arbitrary });
const listOf = (item, maxLength = 3) => fc.array(item, { maxLength }).map((items) => `[${items.join(",")}]`);

/** A tagged template whose holes are filled from arbitraries. */
const form = (texts, ...holes) => fc.tuple(...holes).map((values) => String.raw({ raw: texts }, ...values));

const digits = (maxLength) => fc.string({ unit: words("0 0 1 2 3 4 5 5 7 9 9"), minLength: 1, maxLength, size: "max" });
const decimalOf = (wholeLength, decimalsLength) =>
  fc
    .tuple(oneOf(["", "", "-"]), digits(wholeLength), fc.option(digits(decimalsLength), { freq: 3 }))
    .map(([sign, whole, decimals]) => `${sign}${BigInt(whole)}${decimals ? `.${decimals}` : ""}`);

const numberJson = fc.oneof(
  often(6, decimalOf(3, 3)),
  often(2, decimalOf(9, 9)),
  often(1, decimalOf(20, 20)),
  often(3, words("0 -0 0.00 1 1.0 2 3 100.00 0.5 2.5 -2.5 1e3 1.5E-2 1e-7 0.0000012 1e21 1e300 4503599627370497")),
  often(1, words("9007199254740993 1234567890123456789 52.520006599999995 0.30000000000000004 999999999999999")),
);
const textJson = oneOf([
  ...['""', '"a"', '"A-b-c"', '"12"', '"-1.50"', '"007"', '" a  b\\t"', '"Köln ß"', '"\\u00e4\\/"', '"a\\"b\\\\"'],
  ...['"x😀y😀"', '"\\ud83d"', '"\\u0061"', `"${"a long text, ".repeat(5)}"`, '"[Zz@`{"', '"a\\nb"', '"K\u00a0\u212a"'],
]);
const dateJson = oneOf(
  ["2024-02-29", "2023-02-31", "2024-13-01", "2024-03-31T02:30:00", "1969-12-31T23:59:59.9999Z", "0900-01-01"]
    .concat("2024-01-05T07:08:09+05:30", "2024-01-05T07:08:09.05-0100", "2024-01-05 07:08:09")
    .map((date) => `"${date}"`),
);

/** An object with these members. Now and then one is missing, null or of another type. */
function objectOf(members) {
  const pairs = Object.entries(members).map(([name, value]) =>
    fc
      .oneof(often(40, value), often(3, fc.constant(undefined)), fc.constant("null"), jsonText.value)
      .map((json) => (json === undefined ? [] : `"${name}":${json}`)),
  );
  return fc.tuple(...pairs).map((all) => `{${all.flat().join(",")}}`);
}

const item = objectOf({ n: numberJson, s: textJson, ns: listOf(numberJson) });
export const usualRecord = objectOf({
  n: numberJson,
  m: numberJson,
  s: textJson,
  t: textJson,
  ok: words("true false"),
  at: dateJson,
  o: item,
  items: listOf(item),
  ns: listOf(numberJson, 4),
  ss: listOf(textJson),
});

const small = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 4 }, words('1 0 1.0 2 "a" "" true false null'), tie("array"), tie("object")),
  array: listOf(tie("value")),
  object: fc
    .uniqueArray(fc.tuple(words('"a" "b" "c" "2" "1"'), tie("value")), { maxLength: 4, selector: ([key]) => key })
    .map((members) => `{${members.map((member) => member.join(":")).join(",")}}`),
}));
export const anyRecord = fc.oneof(
  often(6, form`{"a":${small.value},"b":${small.array},"c":${small.object}}`),
  often(2, jsonText.record),
  fc.constant('{"a":1,"c":{"_jsonata_lambda":true}}'),
);

const integer = words("0 1 2 3 -1 -2 5 12 -12");
const token = oneOf(["'a'", "'-'", "' '", "''", "'ä'", "'😀'", "'ab'", "'$0'"]);
const picture = oneOf(["'[Y0001]-[M01]-[D01]'", "'[D].[M].[Y] [H]:[m]:[s]'", "'[H01][m1][s00].[f001]'", "()"]);

const characters = words(
  "a b A - 1 . \\d \\D \\w \\W \\s \\S \\. \\n ä k [a-c] [^a-z] [\\s,-] [^\\s\\d] [.|$] [-\\w] [ä-ü]",
);
const repeated = form`${characters}${oneOf(["", "", "", "+", "*", "?", "+?", "*?", "{2}", "{1,3}", "{0,}"])}`;
const patternPart = fc.oneof(
  often(8, repeated),
  words("^ $ \\b |"),
  form`(${oneOf(["", "?:"])}${repeated}|${repeated}${repeated})${oneOf(["", "?", "+"])}`,
);
const source = fc.array(patternPart, { maxLength: 3 }).map((parts) => parts.join(""));
const pattern = form`/${oneOf(["", "", "^"])}${repeated}${source}/${oneOf(["", "", "i"])}`;
export const matching = fc.oneof(
  form`$contains(s, ${pattern})`,
  form`$split(s, ${pattern})`,
  form`$replace(s, ${pattern}, '_')`,
);
export const textRecord = fc
  .string({
    unit: oneOf([..."aaabbAB-11.,_kKäÄü\\  \n\r\t\v\u00a0\u0085\u2028\ufeff\u0130\u0131ß", "aab-1"]),
    maxLength: 10,
  })
  .chain((text) => oneOf([text, text, text, text, `${text}😀`, `\u212a${text}`]))
  .map((s) => JSON.stringify({ s }));

export const expressions = fc.letrec((tie) => {
  const [number, text, truth, list, object, any, wild] = "number text truth list object any wild".split(" ").map(tie);
  const nested = (...choices) => fc.oneof({ maxDepth: 4, depthIdentifier: "part", depthSize: "small" }, ...choices);
  const numbers = fc.oneof(words("ns items.n items.ns o.ns"), form`[${number}, ${number}]`);
  const name = words("a a b b c `1` `ä`");
  const step = fc.oneof(
    often(5, name),
    often(2, form`${name}[${fc.oneof(words("0 1 -1"), wild)}]`),
    form`${name}[]`,
    form`${name}[${wild}][${wild}]`,
    form`(${wild})`,
    form`[${wild}, ${wild}]`,
    form`{'a': ${wild}}`,
    words("$ $$ $string() $keys() $lookup('a') $not()"),
  );
  const unary = words("count exists boolean not type string keys reverse distinct merge sum max join number");
  return {
    any: fc.oneof(number, text, truth, list, object),
    number: nested(
      often(8, fc.oneof(often(3, words("n m o.n $$.n items[0].n ns[-1] ns[0]")), numberJson)),
      often(6, form`(${number} ${words("+ - * * %")} ${number})`),
      form`(${number} / ${words("2 4 1000 0.5 -8 3")})`,
      often(2, form`$round(${number} / ${number}, ${words("0 2 4 -1")})`),
      form`$round(${number} / ${number} ${words("+ - * /")} ${number}, 3)`,
      form`(${number} / 3 * 3)`,
      often(2, form`$${words("round floor ceil abs number")}(${number})`),
      form`$round(${number}, ${integer})`,
      form`-(${number})`,
      form`$${words("sum min max count average")}(${numbers})`,
      form`(${truth} ? ${number} : ${number})`,
      form`(${number} ${words("?: ??")} ${number})`,
      form`($x := ${number}; $y := $x; $x := ${number}; $x * $y)`,
      form`($f := function($x, $y) { $x + $y + n }; o.$f(${number}, $f(1, n)))`,
      form`$length(${text})`,
      form`$number(${fc.oneof(text, form`'${numberJson}'`)})`,
      words("$toMillis(at)"),
    ),
    text: nested(
      often(5, fc.oneof(often(3, words("s t o.s ss[0]")), token)),
      often(2, form`$${words("uppercase lowercase trim base64encode base64decode")}(${text})`),
      often(2, form`(${any} & ${text})`),
      form`$${words("string type")}(${any})`,
      form`$substring(${text}, ${integer})`,
      form`$substring(${text}, ${integer}, ${integer})`,
      form`s.$substring(${integer}, ${integer})`,
      form`$${words("substringBefore substringAfter")}(${text}, ${token})`,
      form`$pad(${text}, ${integer}, ${token})`,
      form`$replace(${text}, ${token}, ${token})`,
      form`$join($split(${text}, ${token}), ${token})`,
      form`(${text} ~> $trim ~> $pad(${integer}))`,
      form`«n={${number}} {${text}}»`,
      form`$fromMillis($toMillis(at), ${picture}, ${words("'+0000' '-0130' '+1245' '-0030'")})`,
      form`$fromMillis(${fc.oneof(number, words("$toMillis(at)"))})`,
      form`$lookup({'a': 'x', '12': 'y'}, ${text})`,
    ),
    truth: nested(
      often(2, words("ok true false missing")),
      often(4, form`(${number} ${words("< <= > >= = !=")} ${number})`),
      form`(${number} / 7 ${words("< = >=")} ${number})`,
      often(3, form`(${text} ${words("< >= = !=")} ${text})`),
      form`(${any} ${words("= != in and or")} ${any})`,
      form`(${text} in ['a', 'ä/', '12'])`,
      form`(${number} in ${numbers})`,
      form`(${truth} ${words("and or")} ${truth})`,
      form`$${words("not exists boolean")}(${any})`,
      form`$contains(${text}, ${token})`,
    ),
    list: nested(
      often(3, words("ns ss items items.n items.ns items.s[] items.ns[0] (items.ns)[0] items.[n,s]")),
      often(2, form`items[${truth}]${words(".n .s [] [0] .ns")}`),
      often(2, form`items.(${any})`),
      form`items.{'v': ${any}, 'w': n}`,
      form`[${any}, ${any}]`,
      form`$${words("distinct reverse")}(${list})`,
      form`$append(${list}, ${any})`,
      form`$map(${list}, function($v, $i) { ${words("$v $i [$v,$i] $string($v) $keys($v) $v.n")} })${oneOf(["", "[]"])}`,
      form`$map(${numbers}, $${words("string abs")})`,
      form`$filter(${numbers}, function($v) { ${fc.oneof(words("$v"), form`$v > ${number}`)} })`,
      form`$keys(${object})`,
      form`$split(${text}, ${token})`,
    ),
    object: nested(
      often(2, words("$ o items[0] {}")),
      often(3, form`{'x': ${any}, ${words("'y' 'n' '7' 'x' 'é\"' s")}: ${any}}`),
      often(3, form`$merge([${object}, {${words("'n' 'z' 'ss' '3'")}: ${any}, 's': ${any}}])`),
      form`$merge(items)`,
      often(
        3,
        form`(${object} ~> |${words("$ $ o items")}|{'n': ${number}, 'z': s}, ${words("'s' ['m','ss'] 'z' []")}|)`,
      ),
      form`(${truth} ? ${object} : ${object})`,
      form`($v := ${any}; {'v': $v, 'w': [$v]})`,
    ),
    /** With no regard for types, so that JSONata's rules for sequences are met in every order. */
    wild: nested(
      often(4, fc.oneof(often(5, name), words("$ $$ 1 0 'a' null true [] ()"))),
      often(5, form`${step}.${step}`),
      often(2, form`${step}.${step}.${step}`),
      often(2, step),
      often(2, form`(${wild})[${fc.oneof(words("0 -1"), wild)}]`),
      often(2, form`(${wild} ${words("= != in and or & + < ?: ??")} ${wild})`),
      often(3, form`$${unary}(${wild})${oneOf(["", "", "[]", "[0]"])}`),
      form`(${wild} ~> $${unary}${oneOf(["", "()", "()[]"])})`,
      form`[${wild}, [${wild}]]`,
      form`{'a': ${wild}, '1': ${wild}}`,
      form`{${wild}: ${wild}}`,
      form`$append(${wild}, ${wild})`,
      form`$lookup(${wild}, ${words("'a' 'b' 'new'")})`,
      form`$merge([${wild}, {'a': ${wild}}])`,
      form`(${wild} ~> |${words("$ a c b.a")}|{'b': ${wild}}, 'a'|)`,
      form`($v := ${wild}; ${words("$v $v[] $v[0] $v.a b.$v [$v] $v[a].b {'a':$v}.a")})`,
      form`$${words("map filter")}(${wild}, function($v, $i, $l) { ${fc.oneof(wild, words("$v $l $v.a $lookup($v,'a')"))} })`,
      form`($f := function($v) { ${fc.oneof(wild, words("$keys($v) $v.a[]"))} }; ${words("$f(a) b.$f($) $map(b,$f)")})`,
    ),
  };
});
