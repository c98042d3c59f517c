// Manual prints the man page. Usage: manual VERSION UNIX-TIME.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"time"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: manual VERSION UNIX-TIME")
	}
	seconds, err := strconv.ParseInt(os.Args[2], 10, 64)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(page(os.Args[1], time.Unix(seconds, 0).UTC()))
}
