openapi: 3.0.3
info: {title: Shelf, version: "1"}
servers: [{url: "https://elsewhere.test/unused"}]
paths:
  /books:
    get:
      operationId: listBooks
      summary: List books
      tags: [books]
      parameters:
        - {name: tag, in: query, description: Any of these., schema: {type: array, items: {type: string}}}
        - {name: "page[size]", in: query, schema: {type: integer, minimum: 0, exclusiveMinimum: true, example: 5}}
        - {name: where, in: query, content: {application/json: {schema: {type: object}}}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: X-Key, in: header, required: true, schema: {type: string}}
        - {name: theme, in: cookie, schema: {type: string}}
      responses:
        200: {description: Books, content: {text/csv: {}, application/json: {}}}
    post:
      operationId: books/add
      tags: [books]
      requestBody:
        required: true
        content:
          application/xml: {}
          application/json: {schema: {$ref: "#/components/schemas/Book"}}
      responses: {201: {description: Added}}
  /books/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    delete:
      tags: [books, admin]
      deprecated: true
      parameters:
        - {name: id, in: query, schema: {type: integer}}
      responses: {204: {description: Gone}}
  /books/{id}/côver:
    put:
      operationId: setCover
      requestBody: {content: {"image/*": {}}}
      responses: {200: {description: The cover, content: {image/png: {}}}}
  /loans:
    post:
      operationId: lend
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {type: object}
            encoding: {reader: {style: deepObject, explode: true}}
      responses: {200: {description: Lent}}
  /scans:
    post:
      operationId: upload
      requestBody:
        content:
          multipart/form-data:
            schema:
              properties:
                pages: {type: array, items: {type: string, format: binary}}
                note: {type: string}
                meta: {type: object}
      responses: {200: {description: Stored}}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Key}
  schemas:
    Book:
      type: object
      required: [id, title]
      x-internal: true
      properties:
        id: {type: string, readOnly: true}
        title: {type: string, xml: {name: t}}
        binding: {$ref: "parts.yaml#/Binding"}
        sequel: {nullable: true, allOf: [{$ref: "#/components/schemas/Book"}]}
