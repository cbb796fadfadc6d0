package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/source"
)

// maxErrorBody is how much of a refusal's body a model is shown.
const maxErrorBody = 32 << 10

func resultOf(tool string, r *pdk.Response) *source.Result {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.Status, http.StatusText(r.Status)))
	// These say what to do next: where the new thing or the next page is, or when to retry.
	var fields strings.Builder
	for _, name := range []string{"Location", "Link", "Retry-After"} {
		for _, value := range r.Header[name] {
			fields.WriteString("\n" + name + ": " + value)
		}
	}
	summary := status + fields.String()
	switch {
	case r.Status >= http.StatusBadRequest:
		text := strings.TrimSpace(summary + "\n\n" + string(r.Body[:min(len(r.Body), maxErrorBody)]))
		return &source.Result{Content: []source.Content{source.Text(text)}, IsError: true}
	case len(r.Body) == 0:
		return &source.Result{Content: []source.Content{source.Text(summary)}}
	}
	result := contentOf(tool, essence(r.Header.Get("Content-Type")), r.Body)
	if fields.Len() > 0 {
		result.Content = append(result.Content, source.Text(summary))
	}
	return result
}

func contentOf(tool, mediaType string, data []byte) *source.Result {
	var content source.Content
	var structured any
	switch {
	case strings.HasPrefix(mediaType, "image/") && mediaType != "image/svg+xml": // models read that as text
		content = source.Image(mediaType, data)
	case strings.HasPrefix(mediaType, "audio/"):
		content = source.Audio(mediaType, data)
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		content = source.Embed("openapi:"+tool, concrete(mediaType, binaryType), data)
	default:
		content = source.Text(string(data))
		if isJSON(mediaType) && json.Valid(data) {
			if bytes.TrimSpace(data)[0] != '{' { // structured content is an object
				data = slices.Concat([]byte(`{"result":`), data, []byte("}"))
			}
			structured = json.RawMessage(data)
		}
	}
	return &source.Result{Content: []source.Content{content}, Structured: structured}
}
