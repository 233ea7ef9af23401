// Package sandboxtest holds the contract suites of the ports in package
// sandbox. [TestEnvironment] and [TestWorkspace] run unchanged against every
// driver, the fake and the RPC client.
package sandboxtest
