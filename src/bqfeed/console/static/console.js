// Every page works without this. It keeps pages current, and adds a few conveniences.
"use strict";

const PAUSE = 1000;
const FOCUSABLE = "a, button, summary, [tabindex]";

// What a control is for, so that focus never lands on another file's button.
const identity = (element) =>
  [element.tagName, element.getAttribute("aria-label") ?? element.getAttribute("href") ?? element.parentNode.id].join();

function replaceContent(main, fresh) {
  for (const old of main.querySelectorAll("details[id]")) {
    fresh.querySelector(`#${old.id}`)?.toggleAttribute("open", old.open);
  }
  const controls = () => [...main.querySelectorAll(FOCUSABLE)];
  const namesakes = (name) => controls().filter((element) => identity(element) === name);
  const active = document.activeElement;
  const name = controls().includes(active) ? identity(active) : null;
  const position = namesakes(name).indexOf(active);
  const offsets = [...main.querySelectorAll(".scroll")].map((element) => element.scrollLeft);
  main.replaceChildren(...fresh.childNodes);
  main.dataset.pulse = fresh.dataset.pulse;
  main.querySelectorAll(".scroll").forEach((element, index) => (element.scrollLeft = offsets[index] ?? 0));
  namesakes(name)[position]?.focus({ preventScroll: true });
}

async function refresh(main) {
  const pulse = await fetch("/pulse");
  if (!pulse.ok) throw new Error(pulse.statusText);
  if ((await pulse.text()) === main.dataset.pulse || String(getSelection())) return;
  if (document.activeElement.matches("input[type=search], input[type=file]")) return;
  const response = await fetch(location.href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main[data-pulse]");
  if (!fresh) throw new Error(response.statusText);
  replaceContent(main, fresh);
  if (!main.querySelector(".running")) document.querySelector("#news[data-did=started]")?.remove();
  await showCount(page.getElementById("trouble-count"));
}

// In a large project the count of problems is slow to work out, so it follows its page.
async function showCount({ dataset, textContent }) {
  const response = dataset.from && (await fetch(dataset.from));
  document.getElementById("trouble-count").textContent = response?.ok ? await response.text() : textContent;
}

const count = document.getElementById("trouble-count");
if (count) showCount(count).catch(() => {});

async function follow(main) {
  const began = performance.now();
  if (!document.hidden) {
    const failed = await refresh(main).then(() => false, () => true);
    document.getElementById("offline").hidden = !failed;
  }
  // A page that is slow to work out must not keep the warehouse from the feeds.
  setTimeout(follow, PAUSE + Math.min(5 * (performance.now() - began), 30 * PAUSE), main);
}

const live = document.querySelector("main[data-pulse]");
if (live) setTimeout(follow, PAUSE, live);

// To ask for its progress is to say that somebody still waits for it.
async function awaitAnswer(address) {
  while ((await (await fetch(address)).text()) === "waiting");
  // If the answer is a download, this page stays.
  waiting.textContent = "It is ready.";
  location.reload();
}

const waiting = document.getElementById("waiting");
if (waiting) awaitAnswer(waiting.dataset.progress).catch(() => {});

// The news of a button's work should not outlast the facts, nor be told again on a reload.
setTimeout(() => document.getElementById("news")?.remove(), 10 * PAUSE);
const address = new URL(location.href);
if (address.searchParams.has("did")) {
  address.searchParams.delete("did");
  history.replaceState(null, "", address);
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.getElementById("query")?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
});

document.addEventListener("change", (event) => {
  if ("sends" in event.target.dataset) event.target.form.requestSubmit();
});

const zone = document.querySelector("input[name=zone]");
if (zone) zone.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;

document.querySelector("th.new, th.changed")?.scrollIntoView({ block: "nearest", inline: "center" });
