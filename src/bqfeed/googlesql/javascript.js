// Defines bqfeed(plan), which turns a user's function into one over a batch of rows.
function install(memoryLimit) {
  const { parse, stringify } = JSON;

  // Buffers lie outside the heap that V8 limits, so no single one may be larger than that limit.
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    if (!/^(\w+\d\w*Array|(Shared)?ArrayBuffer)$/.test(name)) continue;
    globalThis[name] = new Proxy(globalThis[name], {
      construct(type, values, derived) {
        if (typeof values[0] === "number" && values[0] * (type.BYTES_PER_ELEMENT ?? 1) > memoryLimit) {
          throw new RangeError(`${name} would need more memory than is allowed`);
        }
        return Reflect.construct(type, values, derived === globalThis[name] ? type : derived);
      },
    });
  }

  const refuse = (value, kind) => {
    throw new TypeError(`the result ${String(value).slice(0, 60)} is not of type ${kind}`);
  };
  const date = (millis) => new Date(Number(millis));
  const instant = (value, kind) => {
    const moment = value instanceof Date ? value : new Date(value);
    return Number.isNaN(moment.getTime()) ? refuse(value, kind) : moment.toISOString();
  };

  const arriving = {
    FLOAT64: (text) => Number(text.replace("inf", "Infinity")),
    NUMERIC: (text) => (/^-?\d+$/.test(text) && Number.isSafeInteger(+text) ? +text : text),
    DATE: date,
    TIMESTAMP: date,
  };
  const leaving = {
    STRING: (value) => String(value).toWellFormed(),
    BOOL: Boolean,
    BYTES: String,
    FLOAT64: (value) => String(Number(value)),
    NUMERIC: (value) => (Number.isFinite(Number(value)) ? String(value) : refuse(value, "NUMERIC")),
    INT64(value) {
      if (typeof value === "bigint" || /^[-+]?\d+$/.test(value)) return String(value);
      const number = value === "" ? NaN : Number(value);
      if (!Number.isFinite(number)) refuse(value, "INT64");
      return String(BigInt(Math.sign(number) * Math.round(Math.abs(number))));
    },
    DATE: (value) => instant(value, "DATE").slice(0, 10),
    TIMESTAMP: (value) => instant(value, "TIMESTAMP"),
    JSON: (value) => stringify(value) ?? null,
  };

  // The source of an expression that converts `value`. V8 optimises that for its one type,
  // which it cannot do for closures that all types share.
  function conversion({ kind, keys, parts }, table) {
    const inner = parts.map((part) => conversion(part, table));
    if (table === "arriving" && !arriving[kind] && inner.every((one) => one === "value")) return "value";
    const members = keys.map((key, n) => {
      const name = `[${stringify(key)}]`;
      return `${name}: (value => ${inner[n]})(value${name})`;
    });
    const nested = {
      ARRAY: `Array.isArray(value) ? value.map(value => ${inner[0]})
        : typeof value === "object" && "length" in value ? Array.from(value, value => ${inner[0]})
        : refuse(value, "ARRAY")`,
      STRUCT: `typeof value === "object" ? {${members}} : refuse(value, "STRUCT")`,
    };
    return `value === null || value === undefined ? null : ${nested[kind] ?? `${table}.${kind}(value)`}`;
  }

  globalThis.bqfeed = ({ names, types, returns, body }) => {
    const given = types.map((type, n) => `(value => ${conversion(type, "arriving")})(row[${n}])`);
    const [call, write] = new Function(
      "run, arriving, leaving, refuse",
      `return [row => run(${given}), value => ${conversion(returns, "leaving")}]`,
    )(new Function(...names, body), arriving, leaving, refuse);
    const lines = (results) => results.map((result) => stringify(write(result))).join("\n");
    const failed = (error) => `!${String(error)}`;
    let settled;

    // Gives a line of JSON for each row, or "!" and a failure. If the function gave promises,
    // it gives nothing, and a second call with no rows collects the answer.
    return (rows) => {
      if (rows === undefined) return settled;
      try {
        const results = parse(rows).map(call);
        if (!results.some((result) => result instanceof Promise)) return lines(results);
        settled = failed("its promise never settled");
        Promise.all(results).then(lines).catch(failed).then((answer) => (settled = answer));
      } catch (error) {
        return failed(error);
      }
    };
  };
}
