module example.com/drainbudget

go 1.22
