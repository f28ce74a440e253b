// The marks as the files that --exclude and --tasks take, and the command that uses them.
"use strict";

function showSaving(marks) {
  const { command, is_python: isPython, exclude, tasks } = review.saving;
  const dropped = new Set(review.rows.filter((row) => marks.markOf(row) === "drop").map((row) => row.pattern));
  const renamed = review.rows.filter((row) => marks.isRenamed(row) && !dropped.has(row.pattern));
  const newPaths = Object.fromEntries(renamed.map((row) => [row.part_pattern ?? row.pattern, marks.taskOf(row)]));
  const lines = [...exclude, ...dropped];
  const paths = { ...tasks.paths, ...newPaths };
  const hasTasks = Object.keys(paths).length + Object.keys(tasks.texts).length > 0;

  const also = (isSo) => (isSo ? ", and those that this review was given" : "");
  offer("exclude", lines.length && lines.join("\n"), `${counted(dropped.size, "episode")} to drop${also(exclude.length)}`);
  offer(
    "tasks",
    hasTasks && JSON.stringify({ paths, texts: tasks.texts }, null, 2),
    `${counted(Object.keys(newPaths).length, "corrected task")}${also(Object.keys({ ...tasks.paths, ...tasks.texts }).length)}`,
  );

  const flags = [lines.length && " --exclude exclude.txt", hasTasks && " --tasks tasks.json"].filter(Boolean);
  const options = [lines.length && 'exclude=["exclude.txt"]', hasTasks && 'tasks="tasks.json"'].filter(Boolean);
  byId("command").textContent = isPython
    ? `${command.slice(0, -1)}, inputs=robo_datasets.InputOptions(${options.join(", ")}))`
    : command + flags.join("");
  byId("saving").showModal();
}

function offer(name, text, about) {
  const link = byId(`save-${name}`);
  URL.revokeObjectURL(link.href);
  if (text) link.href = URL.createObjectURL(new Blob([text, "\n"], { type: "text/plain" }));
  else link.removeAttribute("href");
  byId(`about-${name}`).textContent = about;
}
