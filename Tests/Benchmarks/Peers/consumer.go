// The consumer that a team would write by hand, with a goroutine for each job:
//
//	consumer QUEUE CONCURRENCY COUNT SLEEP_MS [latency]
//
// With "latency" it prints how long each job took to arrive, taking its id for the time of its publish.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

type note struct {
	ID   int64  `json:"id"`
	Text string `json:"text"`
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	count := must(strconv.Atoi(os.Args[3]))
	pause := time.Duration(must(strconv.Atoi(os.Args[4]))) * time.Millisecond
	var latencies []int64
	if len(os.Args) > 5 {
		latencies = make([]int64, count)
	}

	connection := must(amqp.Dial(os.Getenv("WARREN_URL")))
	channel := must(connection.Channel())
	check(channel.Qos(must(strconv.Atoi(os.Args[2])), 0, false))
	deliveries := must(channel.Consume(os.Args[1], "go", false, false, false, false, nil))

	var jobs sync.WaitGroup
	jobs.Add(count)
	for index := 0; index < count; index++ {
		go func(index int, delivery amqp.Delivery) {
			defer jobs.Done()
			var job note
			check(json.Unmarshal(delivery.Body, &job))
			if latencies != nil {
				latencies[index] = time.Now().UnixMicro() - job.ID
			}
			time.Sleep(pause)
			check(delivery.Ack(false))
		}(index, <-deliveries)
	}
	jobs.Wait()
	check(channel.Cancel("go", false))
	check(connection.Close())
	for _, latency := range latencies {
		fmt.Println(latency)
	}
}
