// A page may not read its own file, but it may load it in a frame. That copy reports and loads no further.
if (window.name === "advisor-probe") {
  parent.postMessage({ written: +document.documentElement.dataset.written, touched: document.lastModified }, "*");
  window.stop();
}
