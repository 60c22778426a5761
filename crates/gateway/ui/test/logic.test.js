// What the pages compute, without a browser.

import assert from "node:assert/strict";
import test from "node:test";

import { asAmount, asText, asTime, kindsOf, parseExactly } from "../static/lib/cells.js";
import { componentsOf, isSkewed } from "../static/lib/components.js";

/** @import { Operator, Rates, Status } from "../static/lib/shapes.js" */

test("numbers keep their digits, and text that looks like them stays text", () => {
  const texts = ["12", 'a"1', "\\", '\\"2', '{"digits":"3"}', "\u0001e5"];
  const [big, small, ...rest] = parseExactly(
    `[12345678901234567890.10,-1.5E-7,null,true,${JSON.stringify(texts).slice(1)}`,
  );
  assert.deepEqual([asAmount(big), asText(small)], ["12,345,678,901,234,567,890.10", "-1.5E-7"]);
  assert.deepEqual(rest, [null, true, ...texts]);
});

test("a column's kind is that of its first value", () => {
  const rows = parseExactly('[[null,"2016-08-28","7",null],[1,"2016-08-29","x",null]]');
  assert.deepEqual(kindsOf({ columns: ["a", "b", "c", "d"], rows }), ["number", "time", "text", "text"]);
  assert.equal(asTime("2016-08-28 08:00:01.500 +0800"), Date.UTC(2016, 7, 28, 8, 0, 1, 500));
  assert.equal(asTime("2016-13-45"), null);
});

/** @param {[string, Operator["kind"], string[], Partial<Rates>?][]} steps */
function statusOf(steps) {
  const ledger = { read: 0, filtered: 0, late: 1, bad: 2, written: 0 };
  const threads = [0, 1].map((worker) => ({ worker, rows: 0 }));
  const still = { rows_in: 0, rows_out: 0, busy: 0, backpressure: 0, skew: 1 };
  const operators = steps.map(([id, kind, inputs]) => ({
    id,
    name: id,
    kind,
    inputs,
    keyed: true,
    state_bytes: 5,
    ledger,
    threads,
  }));
  const rates = Object.fromEntries(steps.map(([id, , , rates]) => [id, { ...still, ...rates }]));
  return /** @type {Status} */ ({ operators, rates });
}

test("the steps of a join make one component, which takes the rows of both sides", () => {
  const status = statusOf([
    ["a", "source", [], { rows_out: 300 }],
    ["b", "source", [], { rows_out: 200 }],
    ["j: send 1", "operator", ["a"], { rows_in: 300, busy: 0.1 }],
    ["j: send 2", "operator", ["b"], { rows_in: 200 }],
    ["j", "operator", ["j: send 1", "j: send 2"], { rows_in: 500, busy: 0.9, skew: 1.9 }],
    ["j: finish", "map", ["j"], { rows_out: 40 }],
    ["view v", "operator", ["j: finish"], { rows_in: 40, skew: 2 }],
  ]);
  const { components, edges } = componentsOf(status, false);
  assert.deepEqual(
    components.map((it) => [it.name, it.kind, it.rowsIn, it.rowsOut, it.busy, it.stateBytes, isSkewed(it)]),
    [
      ["a", "source", 0, 300, 0, 5, false],
      ["b", "source", 0, 200, 0, 5, false],
      ["j", "operator", 500, 40, 0.9, 20, true],
      ["v", "view", 40, 0, 0, 5, false],
    ],
  );
  assert.deepEqual(
    edges.map(({ step, rate }) => `${step} ${rate}`),
    ["a 300", "b 200", "j: finish 40"],
  );
  assert.equal(componentsOf(status, true).components.length, 7);
});

test("a topology keeps its cycles and its names, and hides its host", () => {
  const { components, edges } = componentsOf(
    statusOf([
      ["topology", "host", []],
      ["x: 1", "spout", ["topology"]],
      ["x: 2", "bolt", ["x: 1", "x: 2"]],
    ]),
    false,
  );
  assert.deepEqual(
    components.map(({ name }) => name),
    ["x: 1", "x: 2"],
  );
  assert.deepEqual(
    edges.map(({ from, to }) => `${from} > ${to}`),
    ["x: 1 > x: 2", "x: 2 > x: 2"],
  );
});
