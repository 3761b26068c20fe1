import { card, code, empty, h, pager, row, small, table } from "../dom.js";
import { count, moment } from "../format.js";
import { action, titleOf } from "../job-parts.js";
import { call } from "../server.js";

export function modelsPage(view, { query }) {
  const howToUpload = ["Upload a Keras model with ", code("stepsmith upload model.keras"), ", which sends its layers and weights as data."];
  const use = ({ id }, kind, label) => h("a", { class: "button", href: `#/new?model=${id}&kind=${kind}` }, label);
  const buttons = (model) => [
    use(model, "table", "Table job"),
    use(model, "optimizer", "Optimizer job"),
    action("Delete", `/models/${model.id}`, "DELETE", refresh, `Delete the model ${titleOf(model)}?`),
  ];
  const list = ({ items, next }) => {
    if (!items.length) return empty("No models yet", howToUpload);
    const models = table(items, {
      Model: (model) => [h("span", { class: "name" }, titleOf(model)), small(code(model.id))],
      "Inputs and output*": shapes,
      "Parameters*": ({ parameters, has_weights }) => [parameters == null ? "–" : count(parameters), small(has_weights ? "with weights" : "no weights")],
      "Uploaded*": (model) => moment(model.created_at),
      "": (model) => h("div", { class: "wrapping" }, row(buttons(model))),
    });
    return [models, pager("models", query, next), small(howToUpload)];
  };
  const draw = (page) => [h("h1", {}, "Models"), card(null, list(page))];
  const { start, refresh } = view.live({ load: () => call(`/models?${query}`), draw });
  return start();
}

function shapes({ inputs, output_shape }) {
  if (!inputs) return "The data decide.";
  const size = (shape) => shape.join("×") || "1";
  return `${inputs.map(({ shape }) => size(shape)).join(", ")} → ${size(output_shape)}`;
}
