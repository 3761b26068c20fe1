const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.classList.toggle("dark-mode", isDark);
SwaggerUIBundle({ url: "/openapi.json", dom_id: "#api", validatorUrl: null });
