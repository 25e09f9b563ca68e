showOverview();
showTable();
showCards();
showCommand();
byId("mode").onchange = showCommand;
byId("back").onclick = () => byId("sources").scrollIntoView();
byId("copy").onclick = copyCommand;
addEventListener("beforeprint", () => sources.forEach(drawCard));
