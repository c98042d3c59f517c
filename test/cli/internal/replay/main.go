// Replay stands in for systemctl, journalctl or a credential plugin, in a root
// directory that has no shell. Files beside the name that it is run by say what it does:
//
//	NAME.out      is printed; without that file, the program fails
//	NAME.ARG.out  is printed in its place, if ARG is the last argument
//	NAME.next     replaces NAME.out afterwards
//	NAME.hangs    keeps the program from ending
package main

import (
	"log"
	"os"
	"time"
)

func main() {
	name := os.Args[0]
	if exists(name + ".hangs") {
		time.Sleep(time.Hour)
	}
	if forArgument := name + "." + os.Args[len(os.Args)-1]; exists(forArgument + ".out") {
		name = forArgument
	}
	output, err := os.ReadFile(name + ".out")
	if err != nil {
		log.Fatal(err)
	}
	_ = os.Rename(name+".next", name+".out") // there is usually no such file
	if _, err := os.Stdout.Write(output); err != nil {
		log.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
