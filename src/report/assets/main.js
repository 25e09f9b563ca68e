showOverview();
showTable();
showCards();
showCommand();
byId("mode").onchange = showCommand;
byId("copy").onclick = copyCommand;
addEventListener("beforeprint", () => sources.forEach(drawCard));
