// Starts Swagger UI. Its validator badge is off, since that would send this gateway's address to another host.

Reflect.get(window, "SwaggerUIBundle")({
  url: "/openapi.json",
  domNode: document.querySelector("main"),
  deepLinking: true,
  validatorUrl: null,
});
