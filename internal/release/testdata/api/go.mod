module github.com/shmrma/shmrma

go 1.26.0
