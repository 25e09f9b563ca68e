// Ticked sources, and the command that they make.

const ticked = new Set(sources.filter(isArtefact).map((source) => source.index));

// A word for a POSIX shell. What cannot be seen or pasted, such as a line break or a byte that is
// not UTF-8, is spelled out inside $'...'.
function quoted(characters) {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(characters)) return characters;
  const text = textOf(characters);
  if (!/[\p{C}\p{Zl}\p{Zp}\ufffd]/u.test(text) && !characters.startsWith("\xef\xbb\xbf")) {
    return `'${text.replaceAll("'", "'\\''")}'`;
  }
  const octal = (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`;
  return `$'${characters.replace(/[^\w ./-]/g, octal)}'`;
}

// So that a file's name is not taken for an option.
const quotedPath = (path) => quoted(/^-./s.test(path) ? `./${path}` : path);

function cleanCommand(mode, active) {
  const { model, inputs, arguments: options, output } = overview.command;
  const numbers = sources.map((source) => source.index);
  if (model === null) {
    const word = overview.model.kind === "cyclic" ? mode : "remove";
    const listed = numbers.filter((index) => ticked.has(index) === (mode === word));
    return `separator.clean(X, ${word}=[${listed.join(", ")}]${active ? ', when="active"' : ""})`;
  }
  return ["unbraid clean", quotedPath(model), ...inputs.map(quotedPath), ...options.map(quoted),
    `--${mode}`, numbers.filter((index) => ticked.has(index)).join(","),
    ...(active ? ["--when", "active"] : []),
    "-o", quotedPath(output ?? "cleaned.npy")].join(" ");
}

function showCommand() {
  const empty = ticked.size === 0;
  byId("command").textContent = empty ? "Tick sources to build the command that cleans the recording."
    : cleanCommand(byId("mode").value, byId("when").value === "active");
  byId("command").classList.toggle("absent", empty);
  byId("copy").disabled = empty;
  byId("copy").textContent = "Copy";
}

function showTick(source) {
  for (const holder of [source.row, source.card]) {
    holder.classList.toggle("ticked", ticked.has(source.index));
    holder.querySelector("input").checked = ticked.has(source.index);
  }
}

// A source has two of these: in the table and on its card.
function tickBox(source) {
  const input = html("input", { type: "checkbox", "aria-label": `Tick source ${source.index}` });
  input.onchange = () => {
    ticked[input.checked ? "add" : "delete"](source.index);
    showTick(source);
    showCommand();
  };
  return input;
}

// Where a page may not write to the clipboard, as in some notebooks, the command is left selected.
async function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  try {
    await navigator.clipboard.writeText(byId("command").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    byId("copy").textContent = "Press Ctrl-C";
  }
}
