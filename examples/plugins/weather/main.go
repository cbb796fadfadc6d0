// Command weather is a source plugin that uses config, HTTP, state and the clock.
// Give its connection the url of an Open-Meteo server.
package main

import (
	"fmt"
	"time"

	"github.com/wfmcp/wfmcp/pdk"
	"github.com/wfmcp/wfmcp/pdk/source"
)

const freshFor = 10 * time.Minute

type config struct {
	Unit string `json:"unit"`
}

type place struct {
	Latitude  float64 `json:"latitude" min:"-90" max:"90"`
	Longitude float64 `json:"longitude" min:"-180" max:"180"`
	Days      int     `json:"days" description:"How many days, from today" default:"3" min:"1" max:"16"`
}

type forecast struct {
	Dates []string  `json:"time"`
	Highs []float64 `json:"temperature_2m_max" description:"The highest temperature of each day"`
}

type trip struct {
	City string `json:"city" description:"Where the trip goes"`
}

func init() { source.Register("weather", setup) }

func setup(s *source.Source) error {
	c := config{Unit: "celsius"}
	if err := pdk.Config(&c); err != nil {
		return err
	}
	tool := source.AddTool(s, "forecast", "Forecasts a place's temperatures, in degrees "+c.Unit+".", c.forecast)
	tool.Annotations.ReadOnly = true
	source.AddPrompt(s, "pack", "Asks what to pack for a trip.", func(in trip) ([]source.Message, error) {
		return []source.Message{source.User("Look up the forecast for " + in.City + ", and tell me what to pack.")}, nil
	})
	return nil
}

// forecast keeps its last answer in state, since no instance is sure to get the next call.
func (c config) forecast(p place) (forecast, error) {
	url := fmt.Sprintf("/v1/forecast?latitude=%.2f&longitude=%.2f&forecast_days=%d&temperature_unit=%s&timezone=auto&daily=temperature_2m_max",
		p.Latitude, p.Longitude, p.Days, c.Unit)
	var last struct {
		URL     string
		Fetched time.Time
		Daily   forecast `json:"daily"`
	}
	if _, err := pdk.KeyValue.Load("last", &last); err != nil {
		return forecast{}, err
	}
	if last.URL == url && time.Since(last.Fetched) < freshFor {
		return last.Daily, nil
	}
	pdk.Debugf("fetching %s", url)
	if err := pdk.FetchJSON("GET", url, nil, &last); err != nil {
		return forecast{}, err
	}
	last.URL, last.Fetched = url, time.Now()
	return last.Daily, pdk.KeyValue.Save("last", last)
}

// main never runs: the host calls the exports.
func main() {}
