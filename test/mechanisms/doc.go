// Package mechanisms tests what users see of every driver alike. The flag -mechanism picks one.
package mechanisms
