package httpapi

func (a *api) addApprovalRoutes() {}
